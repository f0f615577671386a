// CUB's algorithms for a whole device, so that nvcc emits their kernels. With ALL, their other forms too.
#include <cub/cub.cuh>

struct IsOdd {
    __device__ bool operator()(int x) const { return x & 1; }
};

struct Add {
    template <class T> __device__ T operator()(T x, T y) const { return x + y; }
};

void instantiate(void* room, size_t& bytes, int* in, int* out, float* x, float* y, double* wide, char* flags, int n) {
    cub::DeviceScan::InclusiveSum(room, bytes, in, out, n);
    cub::DeviceRadixSort::SortKeys(room, bytes, in, out, n);
    cub::DeviceMergeSort::SortKeys(room, bytes, in, n, cuda::std::less<int>());
    cub::DeviceSelect::If(room, bytes, in, out, out, n, IsOdd());
    cub::DeviceTransform::Transform(cuda::std::make_tuple(x, y), y, n, Add());
    cub::DeviceReduce::Sum(room, bytes, in, out, n);
#ifdef ALL
    cub::DeviceScan::ExclusiveScan(room, bytes, wide, wide, Add(), 0.0, (long long)n);
    cub::DeviceScan::InclusiveSum(room, bytes, flags, flags, n);
    cub::DeviceScan::ExclusiveSumByKey(room, bytes, in, x, y, n);
    cub::DeviceRadixSort::SortPairsDescending(room, bytes, x, y, wide, wide, n);
    cub::DeviceMergeSort::StableSortPairs(room, bytes, wide, in, n, cuda::std::less<double>());
    cub::DeviceSegmentedRadixSort::SortKeys(room, bytes, x, y, n, n, in, out);
    cub::DeviceSegmentedSort::SortKeys(room, bytes, x, y, n, n, in, out);
    cub::DeviceSelect::Flagged(room, bytes, x, flags, y, out, n);
    cub::DeviceSelect::Unique(room, bytes, in, out, out, n);
    cub::DeviceSelect::UniqueByKey(room, bytes, in, x, out, y, out, n);
    cub::DevicePartition::If(room, bytes, in, out, out, n, IsOdd());
    cub::DeviceTransform::Transform(cuda::std::make_tuple(flags, flags), flags, n, Add());
    cub::DeviceTransform::Transform(cuda::std::make_tuple(wide, wide), wide, n, Add());
    cub::DeviceReduce::Sum(room, bytes, x, y, n);
    cub::DeviceReduce::ArgMax(room, bytes, x, y, out, n);
    cub::DeviceReduce::ReduceByKey(room, bytes, in, out, x, y, out, Add(), n);
    cub::DeviceSegmentedReduce::Sum(room, bytes, x, y, n, in, out);
#endif
}
