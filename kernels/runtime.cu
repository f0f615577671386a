// Kernels for testing launches, arguments and module variables.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

__device__ unsigned thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

// to = 3 * to + from + k, so that the result depends on the order of launches.
extern "C" __global__ void mix(const unsigned* from, unsigned* to, unsigned k, unsigned n) {
    unsigned i = thread_index();
    if (i < n) to[i] = 3 * to[i] + (from ? from[i] : 0) + k;
}

extern "C" __global__ void scale_halves(__half a, __half* x, __nv_bfloat16 b, __nv_bfloat16* y) {
    x[threadIdx.x] *= a;
    y[threadIdx.x] *= b;
}

struct Padded {
    char small;
    double* out;
    short count;
};

extern "C" __global__ void padded(Padded p, bool negate, char c) {
    if (threadIdx.x < p.count) p.out[threadIdx.x] = (negate ? -p.small : p.small) + c;
}

// Reverses n words through dynamic shared memory.
extern "C" __global__ void __launch_bounds__(64) reverse(unsigned* x, unsigned n) {
    extern __shared__ unsigned words[];
    for (unsigned i = threadIdx.x; i < n; i += blockDim.x) words[i] = x[i];
    __syncthreads();
    for (unsigned i = threadIdx.x; i < n; i += blockDim.x) x[i] = words[n - 1 - i];
}

// Every block waits for all the others, which only a cooperative launch allows.
extern "C" __global__ void rendezvous(unsigned* arrived, unsigned* seen) {
    atomicAdd(arrived, 1);
    while (atomicAdd(arrived, 0) < gridDim.x) {}
    seen[blockIdx.x] = atomicAdd(arrived, 0);
}

__constant__ float weights[4] = {1, 2, 3, 4};
__device__ unsigned launches = 5;

extern "C" __global__ void weigh(float* x) {
    x[threadIdx.x] *= weights[threadIdx.x];
    if (threadIdx.x == 0) launches++;
}

// Shows that a tensor map arrived.
struct alignas(64) TensorMap {
    unsigned long long words[16];
};

extern "C" __global__ void takes_map(TensorMap map, unsigned* is_set) {
    unsigned long long any = 0;
    for (int i = 0; i < 16; i++) any |= map.words[i];
    *is_set = any != 0;
}
