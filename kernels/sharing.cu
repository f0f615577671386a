// Kernels that share variables, function pointers and strings, for the tests of libraries.

#include <assert.h>
#include <stdio.h>

// `count` and `read_count` share a variable that kernels write, through a function.
__device__ unsigned counter = 5;

__device__ __noinline__ void bump(unsigned by) { atomicAdd(&counter, by); }

extern "C" __global__ void count(unsigned by) { bump(by); }

extern "C" __global__ void read_count(unsigned* out) { *out = counter; }

// These two share a table that only the host writes.
__constant__ float gains[2] = {2.0f, 3.0f};

extern "C" __global__ void first_gain(float* out) { *out = gains[0]; }

extern "C" __global__ void second_gain(float* out) { *out = gains[1]; }

// One kernel takes the address of a function, and another calls it.
typedef int (*Step)(int);

__device__ __noinline__ int twice(int x) { return 2 * x; }

__device__ __noinline__ int squared(int x) { return x * x; }

__device__ __noinline__ int negated(int x) { return -x; }

__device__ Step for_the_host = negated;

extern "C" __global__ void choose(Step* out, int which) { *out = which ? squared : twice; }

extern "C" __global__ void apply(const Step* step, int* x) { *x = (*step)(*x); }

// These two share only strings.
__device__ void greet(int n) {
    assert(n >= 0);
    printf("%s %d\n", "hello", n);
}

extern "C" __global__ void greet_once(int n) { greet(n); }

extern "C" __global__ void greet_next(int n) { greet(n + 1); }
