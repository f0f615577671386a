// options: -arch=compute_80 -lineinfo
// Mistakes that kernel authors make. `bug` switches each on, and without it the kernel is correct.
// `x` is 256 words that hold 0, 1, 2 and so on, and `y` is 256 zeros.

#include <cooperative_groups.h>
#include <cuda/atomic>
#include <cuda_pipeline.h>

#define KERNEL(name) extern "C" __global__ void name(unsigned* x, unsigned* y, bool bug)

static __device__ unsigned thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Races in global memory

KERNEL(sum) {
    if (bug) *y += x[thread()] + 1;
    else atomicAdd(y, x[thread()] + 1);
}

KERNEL(sum_of_blocks) {
    if (threadIdx.x != 0) return;
    if (bug) *y += 1;
    else atomicAdd(y, 1);
}

KERNEL(reverse) {
    unsigned first = blockIdx.x * blockDim.x;
    x[thread()] = 1000 + threadIdx.x;
    if (!bug) __syncthreads();
    y[thread()] = x[first + blockDim.x - 1 - threadIdx.x];
}

KERNEL(neighbour_in_warp) {
    x[thread()] += 1000;
    if (!bug) __syncwarp();
    y[thread()] = x[thread() ^ 1];
}

KERNEL(blur_in_place) {
    unsigned sum = x[thread()] + x[(thread() + 64) % 256];
    (bug ? x : y)[thread()] = sum;
}

KERNEL(flag) { *y = bug ? thread() : 1; }

KERNEL(flag_of_blocks) {
    if (threadIdx.x == 0) *y = bug ? blockIdx.x + 1 : 1;
}

KERNEL(narrow_scope) {
    if (bug) atomicAdd_block(y, 1);
    else atomicAdd(y, 1);
}

KERNEL(bytes_side_by_side) {
    ((unsigned char*)y)[bug ? thread() / 2 : thread()] = thread() + 1;
}

// The block that finishes last adds up the sums of all.
static __device__ void last_block(unsigned* x, unsigned* y, bool fences, bool fences_its_block) {
    __shared__ bool is_last;
    if (threadIdx.x == 0) {
        y[2 + blockIdx.x] = x[thread()] + 1;
        if (fences) __threadfence();
        if (fences_its_block) __threadfence_block();
        is_last = atomicInc(y + 1, gridDim.x) == gridDim.x - 1;
    }
    __syncthreads();
    if (is_last && threadIdx.x < gridDim.x) atomicAdd(y, y[2 + threadIdx.x]);
    if (is_last && threadIdx.x == 0) y[1] = 0;
}

KERNEL(last_block_without_fence) { last_block(x, y, !bug, false); }

KERNEL(last_block_with_narrow_fence) { last_block(x, y, !bug, bug); }

KERNEL(spinlock) {
    while (atomicCAS(y + 1, 0, 1) != 0) {}
    __threadfence();
    *y += 1;
    if (!bug) __threadfence();
    atomicExch(y + 1, 0);
}

KERNEL(message) {
    cuda::atomic_ref<unsigned, cuda::thread_scope_device> is_ready(y[1]);
    if (thread() == 0) {
        y[2] = 7;
        is_ready.store(1, cuda::memory_order_release);
    } else if (thread() == 255) {
        while (!(bug ? is_ready.load(cuda::memory_order_relaxed) : is_ready.load(cuda::memory_order_acquire))) {}
        *y = ((volatile unsigned*)y)[2];
    }
}

KERNEL(grid_barrier) {
    x[thread()] += 1000;
    if (bug) __syncthreads();
    else cooperative_groups::this_grid().sync();
    y[thread()] = x[255 - thread()];
}

// Races in shared memory

KERNEL(shared_sum) {
    __shared__ unsigned sum;
    if (threadIdx.x == 0) sum = 0;
    __syncthreads();
    if (bug) sum += 1;
    else atomicAdd(&sum, 1);
    __syncthreads();
    y[thread()] = sum;
}

KERNEL(shared_flag) {
    __shared__ unsigned flag;
    flag = bug ? threadIdx.x : 1;
    __syncthreads();
    y[thread()] = flag;
}

// Barriers

KERNEL(barrier_in_branch) {
    __shared__ unsigned words[64];
    words[threadIdx.x] = threadIdx.x;
    if (threadIdx.x < (bug ? 40 : 64)) {
        asm volatile("bar.sync 0; // one" ::: "memory");
        y[thread()] = words[63 - threadIdx.x];
    } else {
        y[thread()] = 1;
        asm volatile("bar.sync 0; // other" ::: "memory");
    }
}

// Warps may meet at different barriers if those are not aligned, or say how many take part.
KERNEL(barrier_by_warp) {
    if (threadIdx.x < 32) {
        if (bug) asm volatile("bar.sync 0; // one");
        else asm volatile("barrier.sync 0; bar.sync 1, 64; // one");
    } else {
        if (bug) asm volatile("bar.sync 0; // other");
        else asm volatile("barrier.sync 0; bar.sync 1, 64; // other");
    }
    y[thread()] = 1;
}

// Undefined values

KERNEL(shuffle_after_exit) {
    unsigned lane = threadIdx.x % 32;
    if (lane >= 20) return;
    unsigned sum = 1;
    for (int step = 16; step > 0; step /= 2) {
        unsigned other = __shfl_down_sync(0xfffff, sum, step);
        if (bug || lane + step < 20) sum += other;
    }
    if (lane == 0) y[thread() / 32] = sum;
}

// Only the first half of `words` is written.
static __device__ unsigned half_written() {
    __shared__ unsigned words[64];
    if (threadIdx.x < 32) words[threadIdx.x] = threadIdx.x;
    __syncthreads();
    return ((volatile unsigned*)words)[threadIdx.x];
}

KERNEL(undefined_sum) {
    unsigned sum = half_written() + 1;
    if (bug || threadIdx.x < 32) y[thread()] = sum;
}

KERNEL(undefined_branch) {
    unsigned word = half_written();
    if ((bug || threadIdx.x < 32) && word == 3) atomicAdd(y, 1);
}

KERNEL(undefined_address) {
    unsigned word = half_written();
    y[thread()] = x[(bug || threadIdx.x < 32 ? word : 0) % 256];
}

KERNEL(undefined_copy) { (bug ? y : x)[thread()] = half_written(); }

KERNEL(undefined_counter) {
    __shared__ unsigned count;
    if (threadIdx.x == 0 && !bug) count = 0;
    __syncthreads();
    y[thread()] = atomicAdd(&count, 1) < 64;
}

KERNEL(undefined_local) {
    volatile unsigned words[8];
    for (int index = 0; index < (bug ? 7 : 8); index++) words[index] = 1;
    y[thread()] = words[x[thread()] % 8] + 1;
}

KERNEL(copy_without_wait) {
    __shared__ unsigned words[64];
    words[threadIdx.x] = 0;
    __pipeline_memcpy_async(words + threadIdx.x, x + thread(), 4);
    __pipeline_commit();
    if (!bug) __pipeline_wait_prior(0);
    __syncthreads();
    y[thread()] = words[63 - threadIdx.x] + 1;
}

// The compiler loads the last three words as four.
extern "C" __global__ void widened_load(unsigned* y, int index) {
    extern __shared__ __align__(16) unsigned seven[];
    for (int word = 0; word < 7; word++) seven[word] = 9;
    seven[index] = 1;
    *y = seven[4] + seven[5] + seven[6];
}
