// An ordinary program on the CUDA runtime. It prints the status of its launch, and exits with 0 if that was right.

#include <cstdio>

__device__ float offset = 100;

__global__ void scale(float* values, float factor) { values[threadIdx.x] = values[threadIdx.x] * factor + offset; }

int main() {
    float values[3] = {1, 2, 3};
    float* on_gpu;
    cudaMalloc(&on_gpu, sizeof values);
    cudaMemcpy(on_gpu, values, sizeof values, cudaMemcpyHostToDevice);
    scale<<<1, 3>>>(on_gpu, 2);
    cudaError_t status = cudaGetLastError();
    cudaMemcpy(values, on_gpu, sizeof values, cudaMemcpyDeviceToHost);
    std::printf("%d\n", status);
    return !(values[0] == 102 && values[1] == 104 && values[2] == 106);
}
