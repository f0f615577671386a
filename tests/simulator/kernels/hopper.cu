// options: -arch=compute_90a -lineinfo
// Tensor copies and `wgmma`.

struct alignas(64) TensorMap { char bytes[128]; };

enum Bug { NONE, READS_TOO_EARLY, REUSES_THE_SOURCE };

static __device__ unsigned shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }

static __device__ void start_barrier(unsigned long long* barrier, unsigned bytes) {
    if (threadIdx.x == 0) {
        asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(shared(barrier)) : "memory");
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared(barrier)), "r"(bytes) : "memory");
    }
}

static __device__ void wait(unsigned long long* barrier) {
    for (unsigned has_ended = 0; !has_ended;) {
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
                     : "=r"(has_ended) : "r"(shared(barrier)) : "memory");
    }
}

static __device__ void load_box(void* to, const TensorMap& map, unsigned long long* barrier) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {0, 0}], [%2];"
                 ::"r"(shared(to)), "l"(&map), "r"(shared(barrier)) : "memory");
}

// Rows of 128 bytes, swizzled, with eight of them in every 1024 bytes.
static __device__ unsigned long long descriptor(const void* start) {
    return (shared(start) & 0x3ffff) >> 4 | 1ull << 16 | 64ull << 32 | 1ull << 62;
}

// c[64][8] = a[64][64] * transposed b[8][64], by 128 threads.
extern "C" __global__ void product(
    const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b,
    const __grid_constant__ TensorMap c, int bug) {
    __shared__ __align__(1024) unsigned short left[64][64], right[8][64];
    __shared__ __align__(128) float result[64][8];
    __shared__ unsigned long long barrier;
    start_barrier(&barrier, sizeof left + sizeof right);
    if (threadIdx.x == 0) {
        load_box(left, a, &barrier);
        load_box(right, b, &barrier);
    }
    __syncthreads();
    if (bug != READS_TOO_EARLY) wait(&barrier);

    float sums[4] = {};
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    for (int step = 0; step < 64; step += 16) {
        asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %5, 1, 1, 1, 0, 0;"
                     : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                     : "l"(descriptor(&left[0][step])), "l"(descriptor(&right[0][step])) : "memory");
    }
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) :: "memory");

    unsigned row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
    for (int part = 0; part < 4; part++) result[row + part / 2 * 8][threadIdx.x % 4 * 2 + part % 2] = sums[part];
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    if (threadIdx.x == 0) {
        asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {0, 0}], [%1];"
                     "cp.async.bulk.commit_group;" ::"l"(&c), "r"(shared(result)) : "memory");
        if (bug == REUSES_THE_SOURCE) *(volatile float*)result = -1e9f;
        asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
        *(volatile float*)result = -1e9f;
    }
}

// Two blocks each get x[0..4] by one multicast, and a word from the other. Each then adds its eight
// words to y.
extern "C" __global__ void __cluster_dims__(2) exchange(const unsigned* x, unsigned* y) {
    __shared__ __align__(16) unsigned words[8];
    __shared__ unsigned long long barrier;
    words[5] = words[6] = words[7] = 1;
    start_barrier(&barrier, 20);
    __cluster_barrier_arrive();
    __cluster_barrier_wait();
    unsigned rank = __clusterRelativeBlockRank();
    if (rank == 0) {
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], 16, [%2], %3;"
                     ::"r"(shared(words)), "l"(x), "r"(shared(&barrier)), "h"((unsigned short)3) : "memory");
    }
    asm volatile("{ .reg .b32 to, barrier; mapa.shared::cluster.u32 to, %0, %2; mapa.shared::cluster.u32 barrier, %1, %2;"
                 "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.u32 [to], %3, [barrier]; }"
                 ::"r"(shared(words + 4)), "r"(shared(&barrier)), "r"(rank ^ 1), "r"(100 + rank) : "memory");
    wait(&barrier);
    asm volatile("fence.proxy.async; cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%0], [%1], 32;"
                 "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::"l"(y), "r"(shared(words)) : "memory");
    __cluster_barrier_arrive();
    __cluster_barrier_wait();
}
