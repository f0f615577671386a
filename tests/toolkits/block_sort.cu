#include <cub/block/block_radix_sort.cuh>

// Sorts 64 numbers, one per thread.
extern "C" __global__ void run(float* data) {
    using Sort = cub::BlockRadixSort<float, 64, 1>;
    __shared__ typename Sort::TempStorage storage;
    float keys[1] = {data[threadIdx.x]};
    Sort(storage).Sort(keys);
    data[threadIdx.x] = keys[0];
}
