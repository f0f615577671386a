// The kernels that the simulator's speed is measured on.

// A warp for each row.
extern "C" __global__ void matvec(const float* matrix, const float* x, float* y, unsigned n) {
    unsigned row = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
    float sum = 0;
    for (unsigned column = threadIdx.x % 32; column < n; column += 32) sum += matrix[row * n + column] * x[column];
    for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
    if (threadIdx.x % 32 == 0) y[row] = sum;
}

// Blocks of 16 by 16 threads.
extern "C" __global__ void matmul(const float* a, const float* b, float* c, unsigned n) {
    __shared__ float left[16][16], right[16][16];
    unsigned row = blockIdx.y * 16 + threadIdx.y;
    unsigned column = blockIdx.x * 16 + threadIdx.x;
    float sum = 0;
    for (unsigned start = 0; start < n; start += 16) {
        left[threadIdx.y][threadIdx.x] = a[row * n + start + threadIdx.x];
        right[threadIdx.y][threadIdx.x] = b[(start + threadIdx.y) * n + column];
        __syncthreads();
        for (int step = 0; step < 16; step++) sum += left[threadIdx.y][step] * right[step][threadIdx.x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}

template <class Combine> static __device__ float across_block(float value, Combine combine) {
    __shared__ float of_warp[8];
    for (int step = 16; step > 0; step /= 2) value = combine(value, __shfl_xor_sync(~0u, value, step));
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
    __syncthreads();
    value = of_warp[0];
    for (int warp = 1; warp < 8; warp++) value = combine(value, of_warp[warp]);
    return value;
}

// A block of 256 threads for each row.
extern "C" __global__ void softmax(const float* x, const float*, float* y, unsigned n) {
    x += blockIdx.x * n;
    y += blockIdx.x * n;
    float most = -1e30f;
    for (unsigned column = threadIdx.x; column < n; column += 256) most = fmaxf(most, x[column]);
    most = across_block(most, [](float a, float b) { return fmaxf(a, b); });
    float sum = 0;
    for (unsigned column = threadIdx.x; column < n; column += 256) sum += expf(x[column] - most);
    sum = across_block(sum, [](float a, float b) { return a + b; });
    for (unsigned column = threadIdx.x; column < n; column += 256) y[column] = expf(x[column] - most) / sum;
}
