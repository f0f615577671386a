// options: -lineinfo
// Right kernels that checks could change on a GPU: in their joins, registers, code size or atomics.
#include <cuda/atomic>

#define KERNEL extern "C" __global__ void
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

// Lanes leave the loop in different rounds, and must be joined again before the barrier.
KERNEL stage(const float* x, float* out, unsigned n) {
    extern __shared__ float staged[];
    #pragma unroll 1
    for (unsigned i = threadIdx.x; i < n; i += blockDim.x) staged[i] = x[i];
    __syncthreads();
    out[threadIdx.x] = staged[n - 1 - threadIdx.x % n];
}

// The same before a shuffle.
KERNEL row_sum(const float* x, float* out, unsigned columns) {
    float sum = 0;
    #pragma unroll 1
    for (unsigned i = threadIdx.x; i < columns; i += 32) sum += x[blockIdx.x * columns + i];
    for (int mask = 16; mask > 0; mask /= 2) sum += __shfl_xor_sync(~0u, sum, mask);
    if (threadIdx.x == 0) out[blockIdx.x] = sum;
}

// The first warp stages rows of 32 for the second to add up, with barriers that count their threads.
KERNEL relay(const float* x, const unsigned* rows, float* sums) {
    __shared__ float row[32];
    unsigned lane = threadIdx.x % 32;
    float sum = 0;
    for (unsigned i = 0; i < *rows; i++) {
        if (threadIdx.x < 32) {
            row[lane] = x[32 * i + lane];
            asm volatile("bar.arrive 1, 64;" ::: "memory");
            asm volatile("bar.sync 2, 64;" ::: "memory");
        } else {
            asm volatile("bar.sync 1, 64;" ::: "memory");
            sum += row[31 - lane];
            asm volatile("bar.arrive 2, 64;" ::: "memory");
        }
    }
    if (threadIdx.x >= 32) sums[lane] = sum;
}

// It fits the 64 registers that 1,024 threads can have each, but not by much once it has checks.
KERNEL blend(const double* a, const double* b, const double* c, const double* d, const size_t* step,
             double* out, size_t planes, size_t rows, size_t columns) {
    size_t i = INDEX;
    double sum = 0;
    for (size_t plane = 0; plane < planes; plane++)
        for (size_t row = 0; row < rows; row++)
            for (size_t column = 0; column < columns; column++) {
                size_t p = i + plane * step[0] + row * step[1] + column * step[2];
                size_t q = i + plane * step[3] + row * step[4] + column * step[5];
                size_t r = i + plane * step[6] + row * step[7] + column * step[8];
                sum += a[p] * b[q] + c[r] * d[p + q];
            }
    out[i] = sum;
}

// One loop, with its pointers as arguments and in a struct.
KERNEL plain(const float* x, float* y, float a, int n) {
    #pragma unroll 4
    for (int i = INDEX; i < n; i += gridDim.x * blockDim.x) y[i] += a * x[i];
}

struct Job { const float* x; float* y; float a; int n; };

KERNEL in_struct(Job job) {
    #pragma unroll 4
    for (int i = INDEX; i < job.n; i += gridDim.x * blockDim.x) job.y[i] += job.a * job.x[i];
}

struct Rows { const float* data; short stride; };
struct alignas(16) Pair { char scale; Rows from; float* to; };

KERNEL nested(Pair pair) {
    pair.to[threadIdx.x] = pair.scale * pair.from.data[threadIdx.x * pair.from.stride];
}

// libcu++ makes these atomics through the word around them.
KERNEL count_bytes(unsigned char* bins, const int* indices) {
    cuda::atomic_ref<unsigned char, cuda::thread_scope_device>(bins[indices[INDEX]])
        .fetch_add(1, cuda::memory_order_relaxed);
}

KERNEL flag_halves(unsigned short* flags, const int* indices) {
    cuda::atomic_ref<unsigned short, cuda::thread_scope_device>(flags[indices[INDEX]])
        .fetch_or(0x101, cuda::memory_order_relaxed);
}

// The slow path of `sinf` indexes a table by its input.
KERNEL sines(const float* x, float* y) { y[INDEX] = sinf(x[INDEX]); }

__device__ float element(const float* x, int i) { return x[i]; }
__device__ float slope(const float* x, int i) { return element(x, i + 1) - 1; }

KERNEL slopes(const float* x, float* y) {
    __shared__ float found[32];
    found[threadIdx.x] = slope(x, threadIdx.x);
    y[threadIdx.x] = found[31 - threadIdx.x];
}
