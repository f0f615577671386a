// options: -rdc=true
__device__ int factor = 3;

template <class T> __device__ __noinline__ T twice(T x) { return x + x; }

__device__ float scaled(float x) { return twice(x) * factor; }
