// The saxpy, the reduction and the product of tests/rust/kernels/src/algorithms.rs, as C++ has them.
// Index is the type of a length and of an index: size_t, as in Rust, or unsigned.

#ifndef Index
#define Index size_t
#endif

constexpr int BLOCK = 256;
constexpr int TILE = 16;

extern "C" __global__ void saxpy(float a, const float* x, float* y, Index n) {
    Index step = Index(gridDim.x) * blockDim.x;
    for (Index i = Index(blockIdx.x) * blockDim.x + threadIdx.x; i < n; i += step) {
        y[i] = a * x[i] + y[i];
    }
}

extern "C" __global__ void reduce(const float* x, Index n, float* total) {
    __shared__ float of_warps[BLOCK / 32];
    Index step = Index(gridDim.x) * blockDim.x;
    float sum = 0;
    for (Index i = Index(blockIdx.x) * blockDim.x + threadIdx.x; i < n; i += step) sum += x[i];
    for (int bits = 1; bits < 32; bits *= 2) sum += __shfl_xor_sync(~0u, sum, bits);
    if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x == 0) {
        float all = 0;
        for (float part : of_warps) all += part;
        atomicAdd(total, all);
    }
}

extern "C" __global__ void matmul(const float* a, const float* b, float* c, Index m, Index n, Index k) {
    __shared__ float of_a[TILE][TILE];
    __shared__ float of_b[TILE][TILE];
    Index x = threadIdx.x;
    Index y = threadIdx.y;
    Index row = Index(blockIdx.y) * TILE + y;
    Index column = Index(blockIdx.x) * TILE + x;
    float sum = 0;
    for (Index start = 0; start < k; start += TILE) {
        of_a[y][x] = row < m && start + x < k ? a[row * k + start + x] : 0;
        of_b[y][x] = start + y < k && column < n ? b[(start + y) * n + column] : 0;
        __syncthreads();
        for (int i = 0; i < TILE; i++) sum += of_a[y][i] * of_b[i][x];
        __syncthreads();
    }
    if (row < m && column < n) c[row * n + column] = sum;
}
