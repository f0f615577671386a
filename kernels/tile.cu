// options: -arch=compute_90
// One thread fetches the tile of 8 by 8 words at (x, y) through a tensor map.
struct alignas(64) TensorMap {
    unsigned long long words[16];
};

extern "C" __global__ void fetch_tile(const __grid_constant__ TensorMap map, int x, int y, unsigned* out) {
    __shared__ alignas(128) unsigned tile[64];
    __shared__ alignas(8) unsigned long long arrival;
    unsigned to = __cvta_generic_to_shared(tile);
    unsigned barrier = __cvta_generic_to_shared(&arrival);
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" : : "r"(barrier) : "memory");
    asm volatile("fence.proxy.async.shared::cta;" : : : "memory");
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], 256;" : : "r"(barrier) : "memory");
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];"
        : : "r"(to), "l"(&map), "r"(x), "r"(y), "r"(barrier) : "memory");
    for (unsigned has_arrived = 0; !has_arrived;) {
        asm volatile(
            "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], 0; selp.u32 %0, 1, 0, p; }"
            : "=r"(has_arrived) : "r"(barrier) : "memory");
    }
    for (int i = 0; i < 64; i++) out[i] = tile[i];
}
