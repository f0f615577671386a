// options: -arch=compute_80
// One kernel for each part of the language. tests/simulator holds each against plain Rust.
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cuda/barrier>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_pipeline.h>
#include <mma.h>

// Each takes 1,024 words and changes them in place, as one block of 128 threads.
#define SAMPLE(name, type) extern "C" __global__ void name(type* x)
#define T threadIdx.x

SAMPLE(arch_branch, int) { x[T] = __CUDA_ARCH__; }

SAMPLE(atomics, unsigned) {
    __shared__ unsigned counts[4];
    if (T < 4) counts[T] = 0;
    __syncthreads();
    atomicInc(counts + T % 4, 9);
    atomicMax(x + 4, T * 1000);
    atomicOr_block(x + 5, 1u << T % 32);
    atomicAdd_system((unsigned long long*)(x + 6), 1ull << 31);
    __syncthreads();
    if (T < 4) x[T] = counts[T];
}

SAMPLE(spinlock, int) {
    while (atomicCAS(x, 0, 1) != 0) {}
    __threadfence();
    ((volatile int*)x)[1] = ((volatile int*)x)[1] + 1;
    __threadfence();
    atomicExch(x, 0);
}

SAMPLE(integers, unsigned) {
    unsigned v = x[T] * 2654435761u + 1;
    x[T] = __popc(v) + __clz(v) + __brev(v) + __byte_perm(v, 0, 0x0123) + __funnelshift_l(T, v, 7) +
           __dp4a(v, v, 1u) + __vaddus2(v, v) + (int)v / 7 + (unsigned)__mul64hi(-(long long)v << 20, 1ll << 50);
}

SAMPLE(math, float) {
    float v = T * 0.37f + 0.1f;
    x[T] = sinf(v * 1e4f) + powf(v, 1.7f) + logf(v) + tanhf(v) + sqrtf(v) / v + fmodf(v, 3.f) + rintf(v);
}

SAMPLE(narrow_floats, float) {
    float v = T * 1.37f;
    x[T] = __low2float(__hfma2(__float2half2_rn(v), __float2half2_rn(0.5f), __float2half2_rn(1)));
    x[T + 128] = __bfloat162float(__float2bfloat16(v) * __float2bfloat16(3));
    x[T + 256] = float(__nv_fp8_e4m3(v));
}

struct Mixed {
    float a;
    char c;
    double d;
};
__device__ __noinline__ Mixed bump(Mixed m, short s) { return {m.a + s, char(m.c + 1), m.d * 2}; }
__device__ __noinline__ int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
__device__ __noinline__ int square(int n) { return n * n; }
__device__ int (*functions[2])(int) = {fib, square};

SAMPLE(calls, int) {
    Mixed m = bump({1, 2, 3}, T);
    x[T] = functions[T % 2](T % 11) + int(m.a + m.c + m.d);
}

__device__ int five = 5;
__device__ int* pointer = &five;
__device__ const char text[] = "hello";

SAMPLE(variables, int) {
    int local[40];
#pragma unroll 1
    for (int i = 0; i < 40; i++) local[i] = i * *pointer;
    x[T] = local[x[T] % 40] + text[T % 6];
}

SAMPLE(vectors, int4) {
    int4 v = x[T];
    x[T] = {v.w, v.z, (char)v.y, v.x};
}

SAMPLE(shuffles, unsigned) {
    unsigned sum = x[T];
    for (int d = 16; d; d >>= 1) sum += __shfl_xor_sync(~0u, sum, d);
    x[T] = sum + __reduce_max_sync(~0u, T) + __popc(__ballot_sync(~0u, T % 3 == 0)) + __syncthreads_count(T < 5);
}

SAMPLE(async_copy, int4) {
    __shared__ int4 staged[128];
    __pipeline_memcpy_async(staged + T, x + T, 16);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
    x[T] = staged[127 - T];
}

SAMPLE(async_barrier, int4) {
    __shared__ int4 staged[128];
#pragma nv_diag_suppress static_var_with_dynamic_init
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    if (T == 0) init(&barrier, blockDim.x);
    __syncthreads();
    if (T == 0) cuda::memcpy_async(staged, x, cuda::aligned_size_t<16>(sizeof staged), barrier);
    barrier.arrive_and_wait();
    x[T] = staged[127 - T];
}

SAMPLE(cub_block, int) {
    using Sort = cub::BlockRadixSort<int, 128, 4>;
    using Reduce = cub::BlockReduce<int, 128>;
    __shared__ Sort::TempStorage sorting;
    __shared__ Reduce::TempStorage reducing;
    int items[4];
    for (int i = 0; i < 4; i++) items[i] = x[T * 4 + i] * 7919 % 1000 - 500;
    Sort(sorting).Sort(items);
    for (int i = 0; i < 4; i++) x[T * 4 + i] = items[i];
    int sum = Reduce(reducing).Sum(items[0]);
    if (T == 0) x[512] = sum;
}

SAMPLE(tensor_core, float) {
    using namespace nvcuda::wmma;
    __shared__ alignas(32) half a[256];
    for (int i = T; i < 256; i += 128) a[i] = i % 7;
    __syncthreads();
    if (T >= 32) return;
    fragment<matrix_a, 16, 16, 16, half, row_major> left;
    fragment<matrix_b, 16, 16, 16, half, col_major> right;
    fragment<accumulator, 16, 16, 16, float> sum;
    fill_fragment(sum, 1.f);
    load_matrix_sync(left, a, 16);
    load_matrix_sync(right, a, 16);
    mma_sync(sum, left, right, sum);
    store_matrix_sync(x, sum, 16, mem_row_major);
}

SAMPLE(prints, int) {
    if (T == 3) printf("t=%02d %.2f %lld %s%%\n", x[T], 0.5, -1ll, ".version 9.9 // hi");
}
