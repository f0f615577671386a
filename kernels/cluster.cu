// options: -arch=compute_90
// Each block of a pair reads the other's shared memory.
extern "C" __global__ void swap_ranks(unsigned* out) {
    __shared__ unsigned mine;
    mine = 10 * blockIdx.x;
    __cluster_barrier_arrive();
    __cluster_barrier_wait();
    out[blockIdx.x] = *(unsigned*)__cluster_map_shared_rank(&mine, __clusterRelativeBlockRank() ^ 1);
    __cluster_barrier_arrive();
    __cluster_barrier_wait();
}
