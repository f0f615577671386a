// options: -arch=compute_90a
// One kernel for each of Hopper's families of instructions. tests/hopper/faults.rs says what each computes, and what
// each place of a fault is.
#include "fault.cuh"

#define ASM(...) asm volatile(__VA_ARGS__ : "memory")

struct alignas(64) CUtensorMap_st { unsigned long long opaque[16]; };

constexpr unsigned ROUNDS = 6;

static __device__ unsigned shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }

static __device__ void init(unsigned barrier, unsigned count) {
    ASM("mbarrier.init.shared.b64 [%0], %1;" ::"r"(barrier), "r"(count));
}

static __device__ void expect(unsigned barrier, unsigned bytes) {
    ASM("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes));
}

static __device__ void arrive(unsigned barrier, unsigned count) {
    ASM("mbarrier.arrive.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(count));
}

static __device__ void wait(unsigned barrier, unsigned parity) {
    for (unsigned has_ended = 0; !has_ended;) {
        ASM("{ .reg .pred p; mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
            : "=r"(has_ended) : "r"(barrier), "r"(parity));
    }
}

static __device__ void publish() {
    ASM("fence.proxy.async;" ::);
    __syncthreads();
}

static __device__ void sync_cluster() {
    ASM("barrier.cluster.arrive; barrier.cluster.wait;" ::);
}

// Thread 64 feeds two stages, and the two warps before it add them up.
extern "C" __global__ void pipeline(const unsigned* x, unsigned* y, Fault fault) {
    __shared__ alignas(16) unsigned stages[2][64], sums[64];
    __shared__ unsigned long long full[2], empty[2];
    if (threadIdx.x == 0) {
        for (unsigned stage = 0; stage < 2; stage++) {
            init(shared(&full[stage]) + fault.unless(1, 0, stage), 1);
            init(shared(&empty[stage]), fault.unless(2, 64, stage));
        }
    }
    publish();
    if (threadIdx.x == 64) {
        for (unsigned round = 0; round < ROUNDS; round++) {
            unsigned stage = round % 2;
            if (round >= 2) wait(shared(&empty[stage]) + fault.unless(3, 0, round), round / 2 % 2 ^ 1);
            expect(shared(&full[stage]), fault.unless(4, 256, round));
            const char* from = (const char*)(x + (blockIdx.x * ROUNDS + round) * 64) + fault.unless(5, 0, round);
            ASM("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                ::"r"(shared(stages[stage]) + fault.unless(6, 0, round)), "l"(from), "r"(fault.unless(7, 256, round)),
                "r"(shared(&full[stage]) + fault.unless(8, 0, round)));
        }
    } else if (threadIdx.x < 64) {
        unsigned sum = 0;
        for (unsigned round = 0; round < ROUNDS; round++) {
            unsigned stage = round % 2;
            wait(shared(&full[stage]) + fault.unless(9, 0, round), round / 2 % 2);
            sum += stages[stage][fault.unless(10, threadIdx.x, round)];
            if (fault.is_at(11, round)) __trap();
            arrive(shared(&empty[stage]), fault.unless(12, 1, round));
        }
        sums[threadIdx.x] = sum;
    }
    publish();
    if (threadIdx.x == 0) {
        char* to = (char*)(y + blockIdx.x * 64) + fault.unless(13, 0);
        ASM("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%0], [%1], %2;"
            ::"l"(to), "r"(shared(sums) + fault.unless(14, 0)), "r"(fault.unless(15, 256)));
        ASM("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::);
    }
}

// The tensors have rows of 16 words, in tiles of 4 rows. Each block adds up its tiles.
extern "C" __global__ void tiles(
    const __grid_constant__ CUtensorMap_st x, const __grid_constant__ CUtensorMap_st y, Fault fault) {
    __shared__ alignas(128) unsigned tile[64], sums[64];
    __shared__ unsigned long long full;
    if (threadIdx.x == 0) init(shared(&full), 1);
    unsigned sum = 0;
    for (unsigned round = 0; round < ROUNDS; round++) {
        publish();
        if (threadIdx.x == 0) {
            expect(shared(&full), sizeof tile);
            ASM("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
                ::"r"(shared(tile) + fault.unless(1, 0, round)), "l"(&x), "r"(fault.unless(2, 0, round)),
                "r"(4 * (blockIdx.x * ROUNDS + round)), "r"(shared(&full) + fault.unless(3, 0, round)));
        }
        wait(shared(&full), round % 2);
        sum += tile[fault.unless(4, threadIdx.x, round)];
    }
    sums[threadIdx.x] = sum;
    publish();
    if (threadIdx.x == 0) {
        ASM("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
            ::"l"(&y), "r"(fault.unless(5, 0)), "r"(fault.unless(6, 4 * blockIdx.x)), "r"(shared(sums) + fault.unless(7, 0)));
        ASM("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::);
    }
}

// The first warpgroup gives up registers, and puts each round's words at the start of 64 rows. The second multiplies
// those by a matrix of ones, byte by byte.
extern "C" __global__ void __maxnreg__(96) products(const unsigned* x, unsigned* y, Fault fault) {
    __shared__ alignas(128) unsigned rows[2][64][4], ones[2][8][4];
    __shared__ unsigned long long full, empty;
    unsigned own = threadIdx.x % 128;
    if (threadIdx.x == 0) {
        init(shared(&full), 128);
        init(shared(&empty), 128);
    }
    for (unsigned at = threadIdx.x; at < 512; at += 256) (&rows[0][0][0])[at] = 0;
    if (threadIdx.x < 64) (&ones[0][0][0])[threadIdx.x] = 0x01010101;
    publish();
    if (fault.is_at(1)) __trap();
    if (fault.is_at(2)) return;
    if (threadIdx.x < 128) {
        if (fault.place == 3) ASM("setmaxnreg.dec.sync.aligned.u32 40;" ::);
        ASM("setmaxnreg.dec.sync.aligned.u32 56;" ::);
        for (unsigned round = 0; round < ROUNDS; round++) {
            if (round > 0) wait(shared(&empty), round % 2 ^ 1);
            if (own < 64) rows[0][own][0] = x[fault.unless(4, (blockIdx.x * ROUNDS + round) * 64 + own, round)];
            ASM("fence.proxy.async;" ::);
            arrive(shared(&full), 1);
        }
        return;
    }
    ASM("setmaxnreg.inc.sync.aligned.u32 136;" ::);
    unsigned sums[4] = {};
    for (unsigned round = 0; round < ROUNDS; round++) {
        wait(shared(&full), round % 2);
        // All threads must give the same descriptors.
        bool is_now = fault.block == blockIdx.x && fault.round == round;
        auto field = [&](unsigned place, unsigned bytes) {
            return (unsigned long long)((is_now && fault.place == place ? bytes + fault.value : bytes) >> 4 & 0x3fff);
        };
        unsigned long long left = field(5, shared(rows)) | field(6, sizeof rows[0]) << 16 | field(7, 128) << 32;
        unsigned long long right = field(8, shared(ones)) | field(9, sizeof ones[0]) << 16;
        ASM("wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n8k32.s32.u8.u8 {%0, %1, %2, %3}, %4, %5, 1;"
            "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
            : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3]) : "l"(left), "l"(right));
        if (fault.is_at(10, round)) __trap();
        arrive(shared(&empty) + fault.unless(11, 0, round), 1);
    }
    unsigned row = blockIdx.x * 64 + own / 32 * 16 + own % 32 / 4;
    if (own % 4 == 0) {
        y[fault.unless(12, row)] = sums[0];
        y[row + 8] = sums[2];
    }
}

// Each round's sum goes to the block's partner: by a store, by `st.async` and `red.async`, or read from afar. The
// first block of each pair fetches the first round for both.
extern "C" __global__ void __cluster_dims__(2) pairs(const unsigned* x, unsigned* y, Fault fault) {
    __shared__ alignas(16) unsigned firsts[2][64], kept[64], stored[64], sent[64], added[64];
    __shared__ unsigned long long full;
    unsigned own = threadIdx.x, rank = __clusterRelativeBlockRank(), partner = rank ^ 1;
    auto word = [&](unsigned round) { return x[fault.unless(1, ((blockIdx.x ^ 1) * ROUNDS + round) * 64 + own, round)]; };
    auto there = [](const void* pointer, unsigned rank) {
        unsigned address;
        asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared(pointer)), "r"(rank));
        return address;
    };
    if (own == 0) init(shared(&full) + fault.unless(2, 0), 1);
    added[own] = 0;
    kept[own] = word(1) + word(2);
    ASM("fence.mbarrier_init.release.cluster; fence.proxy.async;" ::);
    sync_cluster();
    if (own == 0) expect(shared(&full), sizeof firsts + sizeof sent + sizeof added);
    for (unsigned block = 0; block < 2 && own == 0 && rank == 0; block++) {
        ASM("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], 256, [%2], %3;"
            ::"r"(shared(firsts[block])), "l"(x + (blockIdx.x + block) * ROUNDS * 64), "r"(shared(&full)),
            "h"((unsigned short)fault.unless(3, 3, block)));
    }
    ((unsigned*)__cluster_map_shared_rank(stored, fault.unless(4, partner)))[fault.unless(5, own)] = word(3);
    ASM("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.u32 [%0], %1, [%2];"
        ::"r"(there(&sent[own], fault.unless(6, partner)) + fault.unless(7, 0)), "r"(word(4)), "r"(there(&full, partner)));
    ASM("red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u32 [%0], %1, [%2];"
        ::"r"(there(&added[own], partner) + fault.unless(8, 0)), "r"(word(5)), "r"(there(&full, partner) + fault.unless(9, 0)));
    wait(shared(&full), 0);
    sync_cluster();
    if (fault.is_at(10)) __trap();
    unsigned fetched = ((unsigned*)__cluster_map_shared_rank(kept, fault.unless(11, partner)))[fault.unless(12, own)];
    y[fault.unless(13, blockIdx.x * 64 + own)] = firsts[rank][own] + fetched + stored[own] + sent[own] + added[own];
    // With this fault, a block ends while its partner may still read it.
    if (fault.place != 14) sync_cluster();
}

extern "C" __global__ void waits_first(unsigned* x) {
    ASM("griddepcontrol.launch_dependents; griddepcontrol.wait;" ::);
    x[threadIdx.x]++;
}

extern "C" __global__ void waits_late(unsigned* x) {
    x[threadIdx.x]++;
    ASM("griddepcontrol.wait;" ::);
}
