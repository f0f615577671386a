// Kernels whose addresses come from loaded indices, so that only the GPU can test them.

// y = A x for a matrix in compressed sparse rows, with a thread for each row.
extern "C" __global__ void spmv_thread(
    float *y, const int *starts, const int *columns, const float *values, const float *x, int rows)
{
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float sum = 0;
    for (int j = starts[row]; j < starts[row + 1]; j++) sum += values[j] * x[columns[j]];
    y[row] = sum;
}

// The same with a warp for each row.
extern "C" __global__ void spmv_warp(
    float *y, const int *starts, const int *columns, const float *values, const float *x, int rows)
{
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
    int lane = threadIdx.x % 32;
    if (row >= rows) return;
    float sum = 0;
    for (int j = starts[row] + lane; j < starts[row + 1]; j += 32) sum += values[j] * x[columns[j]];
    for (int gap = 16; gap > 0; gap /= 2) sum += __shfl_down_sync(~0u, sum, gap);
    if (lane == 0) y[row] = sum;
}

// The same with a thread for each row, and the indices of a large matrix.
extern "C" __global__ void spmv_long(
    float *y, const size_t *starts, const unsigned *columns, const float *values, const float *x, int rows)
{
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float sum = 0;
    for (size_t j = starts[row]; j != starts[row + 1]; j++) sum += values[j] * x[columns[j]];
    y[row] = sum;
}

// A block copies the row of its token.
extern "C" __global__ void embedding(float *out, const int *ids, const float *table, int width)
{
    int id = ids[blockIdx.x];
    for (int j = threadIdx.x; j < width; j += blockDim.x) out[blockIdx.x * width + j] = table[id * width + j];
}

// The same for a table of over 2^31 elements.
extern "C" __global__ void embedding_long(float *out, const long long *ids, const float *table, int width)
{
    const float *from = table + ids[blockIdx.x] * width;
    float *to = out + (size_t)blockIdx.x * width;
    for (int j = threadIdx.x; j < width; j += blockDim.x) to[j] = from[j];
}

extern "C" __global__ void gather(float *out, const int *indices, const float *in, int n)
{
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        out[i] = in[indices[i]];
}

extern "C" __global__ void scatter(float *out, const int *indices, const float *in, int n)
{
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        out[indices[i]] = in[i];
}
