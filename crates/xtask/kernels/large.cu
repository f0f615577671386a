// Kernels whose PTX is too long to check in, on which checks could cost the assembler dearly.
#include <mma.h>

using namespace nvcuda;

// A product of doubles on tensor cores, with all 64 of its stages unrolled.
extern "C" __global__ void unrolled_product(const double* a, const double* b, double* c) {
    constexpr int DEPTH = 4096, STAGE = 64, PITCH = STAGE + 4;
    extern __shared__ double tiles[];
    const unsigned warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const double* rows = (warp < 4 ? a + blockIdx.y * 64 * DEPTH : b + blockIdx.x * 64 * DEPTH) + warp % 4 * 16 * DEPTH;
    wmma::fragment<wmma::accumulator, 8, 8, 4, double> sums[8];
    #pragma unroll
    for (int t = 0; t < 8; t++) wmma::fill_fragment(sums[t], 0);

    #pragma unroll
    for (int k = 0; k < DEPTH; k += STAGE) {
        #pragma unroll
        for (int r = 0; r < 16; r++)
            ((double2*)(tiles + (16 * warp + r) * PITCH))[lane] = ((const double2*)(rows + r * DEPTH + k))[lane];
        __syncthreads();
        #pragma unroll
        for (int step = 0; step < STAGE; step += 4) {
            wmma::fragment<wmma::matrix_a, 8, 8, 4, double, wmma::row_major> left[2];
            wmma::fragment<wmma::matrix_b, 8, 8, 4, double, wmma::col_major> right[4];
            #pragma unroll
            for (int t = 0; t < 2; t++) wmma::load_matrix_sync(left[t], tiles + size_t(warp / 2 * 16 + 8 * t) * PITCH + step, PITCH);
            #pragma unroll
            for (int t = 0; t < 4; t++) wmma::load_matrix_sync(right[t], tiles + (64 + size_t(warp % 2 * 32) + 8 * t) * PITCH + step, PITCH);
            #pragma unroll
            for (int t = 0; t < 8; t++) wmma::mma_sync(sums[t], left[t / 4], right[t % 4], sums[t]);
        }
        __syncthreads();
    }
    double* out = c + (blockIdx.y * 64 + warp / 2 * 16) * DEPTH + blockIdx.x * 64 + warp % 2 * 32;
    #pragma unroll
    for (int t = 0; t < 8; t++) wmma::store_matrix_sync(out + t / 4 * 8 * DEPTH + t % 4 * 8, sums[t], DEPTH, wmma::mem_row_major);
}

// A product whose sums take more registers than a thread has, so that it spills with no checks.
extern "C" __global__ void __launch_bounds__(128) spilling_product(const float* a, const float* b, float* c, int n) {
    constexpr int SIDE = 16;
    extern __shared__ float staged[];
    float sums[SIDE][SIDE] = {};
    for (int k = 0; k < n; k++) {
        #pragma unroll
        for (int i = 0; i < 2; i++) {
            staged[threadIdx.x + 128 * i] = a[(blockIdx.y * 256 + threadIdx.x + 128 * i) * n + k];
            staged[256 + threadIdx.x + 128 * i] = b[k * n + blockIdx.x * 256 + threadIdx.x + 128 * i];
        }
        __syncthreads();
        #pragma unroll
        for (int i = 0; i < SIDE; i++)
            #pragma unroll
            for (int j = 0; j < SIDE; j++) sums[i][j] += staged[threadIdx.x / 16 * SIDE + i] * staged[256 + threadIdx.x % 16 * SIDE + j];
        __syncthreads();
    }
    #pragma unroll
    for (int i = 0; i < SIDE; i++)
        #pragma unroll
        for (int j = 0; j < SIDE; j++) {
            int row = blockIdx.y * 128 + threadIdx.x / 16 * SIDE + i, column = blockIdx.x * 256 + threadIdx.x % 16 * SIDE + j;
            if (row < n && column < n) c[row * n + column] = sums[i][j];
        }
}

// Many loads whose addresses have nothing in common, in one straight run.
extern "C" __global__ void long_gather(const float* x, const int* indices, float* out) {
    float sum = 0;
    #pragma unroll
    for (int i = 0; i < 1024; i++) sum += x[indices[threadIdx.x + i * blockDim.x]];
    out[threadIdx.x] = sum;
}
