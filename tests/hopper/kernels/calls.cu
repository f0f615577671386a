// options: -arch=compute_75
// The grid's barrier and recursion, which any GPU has.
#include <cooperative_groups.h>

#include "fault.cuh"

// In each round, a block adds words to another row of `y`.
static __device__ void pass_round(const unsigned* x, unsigned* y, Fault fault) {
    auto grid = cooperative_groups::this_grid();
    for (unsigned round = 0; round < 6; round++) {
        unsigned block = (blockIdx.x + round) % gridDim.x;
        y[block * 64 + threadIdx.x] += x[fault.unless(1, (block * 6 + round) * 64 + threadIdx.x, round)];
        if (fault.is_at(2, round)) __trap();
        grid.sync();
    }
}

extern "C" __global__ void relay(const unsigned* x, unsigned* y, Fault fault) { pass_round(x, y, fault); }

extern "C" __global__ void steered_relay(const unsigned* x, unsigned* y, const Fault* fault) { pass_round(x, y, *fault); }

struct Span { unsigned first, count; };

// It halves its span, and has each half leave its sum in the caller's frame.
__noinline__ __device__ void add_up(const unsigned* x, Span span, unsigned* sum, const Fault& fault) {
    unsigned halves[2];
    if (span.count == 1) {
        *sum = x[fault.unless(1, span.first * 64, span.first)];
        return;
    }
    unsigned half = fault.unless(2, span.count / 2);
    add_up(x, {span.first, half}, &halves[fault.unless(3, 0)], fault);
    add_up(x, {span.first + half, span.count - half}, &halves[1], fault);
    *sum = halves[0] + halves[1];
}

extern "C" __global__ void halving(const unsigned* x, unsigned* y, Fault fault) {
    add_up(x + blockIdx.x * 6 * 64 + threadIdx.x, {0, 6}, &y[blockIdx.x * 64 + threadIdx.x], fault);
    __syncthreads();
}

__noinline__ __device__ double down(unsigned depth);

__noinline__ __device__ double up(unsigned depth) { return depth == 0 ? 1 : depth - down(depth - 1) / 2; }

__noinline__ __device__ double down(unsigned depth) { return depth == 0 ? 2 : up(depth - 1) / 4 + depth; }

extern "C" __global__ void seesaw(unsigned depth, double* result) { *result = up(depth); }
