// CUB's device-wide scan, sorts and reductions against the C++ library. Their blocks talk through global
// memory, and their last tiles are ragged, so they are a hard case for the checks. Link with runtime.cpp.

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <vector>

#include <cub/device/device_merge_sort.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cuda.h>

static void require(bool holds, const char* what) {
    if (!holds) {
        std::fprintf(stderr, "failed: %s\n", what);
        std::exit(1);
    }
}

template <class T> static T* allocate(size_t count) {
    CUdeviceptr address;
    require(cuMemAlloc(&address, count * sizeof(T)) == CUDA_SUCCESS, "an allocation");
    return reinterpret_cast<T*>(address);
}

template <class T> static T* upload(const std::vector<T>& host) {
    T* device = allocate<T>(host.size());
    require(cuMemcpyHtoD(CUdeviceptr(device), host.data(), host.size() * sizeof(T)) == CUDA_SUCCESS, "an upload");
    return device;
}

template <class T> static void compare(const T* device, const std::vector<T>& expected, const char* what) {
    std::vector<T> host(expected.size());
    require(cuMemcpyDtoH(host.data(), CUdeviceptr(device), host.size() * sizeof(T)) == CUDA_SUCCESS, what);
    require(host == expected, what);
}

// Calls an algorithm once for the size of its scratch memory, and once to run it.
template <class Algorithm> static void run(const char* what, Algorithm algorithm) {
    size_t bytes = 0;
    require(algorithm(nullptr, bytes) == cudaSuccess, what);
    require(algorithm(allocate<char>(bytes), bytes) == cudaSuccess, what);
}

// A status word holds a narrow sum itself, and a wide one lies beside it behind a fence.
template <class T> static void scan_and_reduce(int count) {
    std::vector<T> values(count), sums(count);
    std::generate(values.begin(), values.end(), [] { return std::rand() % 100; });
    std::partial_sum(values.begin(), values.end(), sums.begin());
    T* input = upload(values);
    T* output = allocate<T>(count);
    run("scan", [&](void* scratch, size_t& bytes) {
        return cub::DeviceScan::InclusiveSum(scratch, bytes, input, output, count);
    });
    compare(output, sums, "scan");
    run("reduction", [&](void* scratch, size_t& bytes) {
        return cub::DeviceReduce::Sum(scratch, bytes, input, output, count);
    });
    compare(output, {sums.back()}, "reduction");
}

static void sort(int count) {
    std::vector<int> keys(count);
    std::generate(keys.begin(), keys.end(), std::rand);
    int* input = upload(keys);
    int* output = allocate<int>(count);
    std::sort(keys.begin(), keys.end());
    run("radix sort", [&](void* scratch, size_t& bytes) {
        return cub::DeviceRadixSort::SortKeys(scratch, bytes, input, output, count);
    });
    compare(output, keys, "radix sort");
    run("merge sort", [&](void* scratch, size_t& bytes) {
        return cub::DeviceMergeSort::SortKeys(scratch, bytes, input, count, cuda::std::less<int>());
    });
    compare(input, keys, "merge sort");
}

int main() {
    for (int count : {1, 77, 4096, 100003}) {
        scan_and_reduce<int>(count);
        scan_and_reduce<__int128>(count);
        sort(count);
    }
    std::puts("CUB scanned, sorted and reduced");
}
