// Copies one word, but only after a wait, so that whatever is not ordered after it gets there first.
__device__ unsigned long long nanoseconds() {
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now) : : "memory");
    return now;
}

extern "C" __global__ void late_copy(const volatile unsigned* from, unsigned* to, unsigned ms) {
    unsigned long long start = nanoseconds();
    while (nanoseconds() - start < ms * 1000000ull) {}
    *to = *from;
}

__device__ unsigned variable;
