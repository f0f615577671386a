// These follow the user's source, so each name is one that no macro of theirs may have.

// A type without its pointers, references, lengths and qualifiers.
template <class __Ty> struct cuvise_core { typedef __Ty __type; };
template <class __Ty> struct cuvise_core<__Ty*> : cuvise_core<__Ty> {};
template <class __Ty> struct cuvise_core<__Ty&> : cuvise_core<__Ty> {};
template <class __Ty> struct cuvise_core<__Ty* __restrict__> : cuvise_core<__Ty> {};
template <class __Ty> struct cuvise_core<__Ty const> : cuvise_core<__Ty> {};
template <class __Ty> struct cuvise_core<__Ty volatile> : cuvise_core<__Ty> {};
template <class __Ty> struct cuvise_core<__Ty const volatile> : cuvise_core<__Ty> {};
template <class __Ty, decltype(sizeof 0) __n> struct cuvise_core<__Ty[__n]> : cuvise_core<__Ty> {};
template <class __Ty, decltype(sizeof 0) __n> struct cuvise_core<__Ty const[__n]> : cuvise_core<__Ty> {};

template <int __index, class __Kernel> struct cuvise_parameter;
template <class __Ty, class... __Rest> struct cuvise_parameter<0, void (*)(__Ty, __Rest...)> { typedef __Ty __type; };
template <int __index, class __Ty, class... __Rest>
struct cuvise_parameter<__index, void (*)(__Ty, __Rest...)> : cuvise_parameter<__index - 1, void (*)(__Rest...)> {};

// The debug information has a struct's fields only if some code needs its size.
template <class __Ty, class = void> struct cuvise_layout {
    static const int __boundary = 0;
    static __device__ void __need_size(__Ty**) {}
};
template <class __Ty> struct cuvise_layout<__Ty, decltype(void(sizeof(__Ty)))> {
    static const int __boundary = alignof(__Ty);
    static __device__ void __need_size(__Ty** __pointer) { ++*__pointer; }
};

template <int __number, int __boundary, class __Ty> __device__ __noinline__ void cuvise_type(__Ty** __pointer) {
    cuvise_layout<__Ty>::__need_size(__pointer);
}

// An instance for a type in an unnamed namespace is dropped unless it counts as used.
template <int __number, class __Ty>
#if defined(__CUDACC_RTC__) || defined(__GNUC__)
__attribute__((used))
#endif
__device__ void cuvise_probe() {
    typedef typename cuvise_core<__Ty>::__type __Found;
    __Found* __pointer = 0;
    cuvise_type<__number, cuvise_layout<__Found>::__boundary, __Found>(&__pointer);
}
