// options: -arch=compute_80
// For this target NVIDIA's headers convert in software, which judges the instructions of newer ones.

#include <cuda_fp4.h>
#include <cuda_fp6.h>
#include <cuda_fp8.h>

template <class Pair> static __device__ unsigned bits(Pair pair) { return pair.x | pair.y << 16; }

// Each thread writes ten words.
extern "C" __global__ void convert(const float* x, unsigned* y) {
    unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    float2 pair = {x[2 * index], x[2 * index + 1]};
    unsigned* out = y + 10 * index;
    out[0] = __nv_cvt_float2_to_fp4x2(pair, __NV_E2M1, cudaRoundNearest);
    out[1] = __nv_cvt_float2_to_fp6x2(pair, __NV_E2M3, cudaRoundNearest);
    out[2] = __nv_cvt_float2_to_fp6x2(pair, __NV_E3M2, cudaRoundNearest);
    out[3] = __nv_cvt_float2_to_e8m0x2(pair, __NV_NOSAT, cudaRoundZero);
    out[4] = __nv_cvt_float2_to_e8m0x2(pair, __NV_NOSAT, cudaRoundPosInf);
    out[5] = __nv_cvt_float2_to_e8m0x2(pair, __NV_SATFINITE, cudaRoundPosInf);
    out[6] = bits(__nv_cvt_fp4x2_to_halfraw2(index & 0xff, __NV_E2M1));
    out[7] = bits(__nv_cvt_fp6x2_to_halfraw2(index & 0x3f3f, __NV_E2M3));
    out[8] = bits(__nv_cvt_fp6x2_to_halfraw2(index & 0x3f3f, __NV_E3M2));
    out[9] = bits(__nv_cvt_e8m0x2_to_bf162raw(index & 0xffff));
}
