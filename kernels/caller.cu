// options: -rdc=true
extern __device__ float scaled(float);
extern __device__ int factor;

extern "C" __global__ void call_library(float* x) {
    x[threadIdx.x] = scaled(x[threadIdx.x]) + factor;
}
