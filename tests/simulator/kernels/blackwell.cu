// options: -arch=compute_120a
// The formats of four and six bits, and block-scaled `mma`.

#define CONVERT(form, to, from) asm(form : "=h"(to) : "f"(from.y), "f"(from.x))

// The same ten words as in small_floats.cu.
extern "C" __global__ void convert(const float* x, unsigned* y) {
    unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    float2 pair = {x[2 * index], x[2 * index + 1]};
    unsigned* out = y + 10 * index;
    unsigned short narrow[6];
    CONVERT("{ .reg .b8 b; cvt.rn.satfinite.e2m1x2.f32 b, %1, %2; cvt.u16.u8 %0, b; }", narrow[0], pair);
    CONVERT("cvt.rn.satfinite.e2m3x2.f32 %0, %1, %2;", narrow[1], pair);
    CONVERT("cvt.rn.satfinite.e3m2x2.f32 %0, %1, %2;", narrow[2], pair);
    CONVERT("cvt.rz.ue8m0x2.f32 %0, %1, %2;", narrow[3], pair);
    CONVERT("cvt.rp.ue8m0x2.f32 %0, %1, %2;", narrow[4], pair);
    CONVERT("cvt.rp.satfinite.ue8m0x2.f32 %0, %1, %2;", narrow[5], pair);
    for (int word = 0; word < 6; word++) out[word] = narrow[word];
    unsigned short code = index;
    unsigned short six_bits = code & 0x3f3f;
    asm("{ .reg .b8 b; cvt.u8.u16 b, %1; cvt.rn.f16x2.e2m1x2 %0, b; }" : "=r"(out[6]) : "h"(code));
    asm("cvt.rn.f16x2.e2m3x2 %0, %1;" : "=r"(out[7]) : "h"(six_bits));
    asm("cvt.rn.f16x2.e3m2x2 %0, %1;" : "=r"(out[8]) : "h"(six_bits));
    asm("cvt.rn.bf16x2.ue8m0x2 %0, %1;" : "=r"(out[9]) : "h"(code));
}

// c[16][8] = a[16][64] * transposed b[8][64], in four bits, by one warp. Each half of a row of either has
// a scale of its own, and the scales of `b` follow those of `a`.
extern "C" __global__ void scaled_product(const unsigned* a, const unsigned* b, const unsigned short* scales, float* c) {
    unsigned row = threadIdx.x / 4;
    unsigned member = threadIdx.x % 4;
    a += 8 * row + member;
    b += 8 * row + member;
    c += 8 * row + 2 * member;
    unsigned of_a = scales[row + member % 2 * 8];
    unsigned of_b = scales[16 + row];
    asm("mma.sync.aligned.m16n8k64.row.col.kind::mxf4.block_scale.scale_vec::2X.f32.e2m1.e2m1.f32.ue8m0 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3}, %10, {0, 0}, %11, {0, 0};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[64]), "+f"(c[65])
        : "r"(a[0]), "r"(a[64]), "r"(a[4]), "r"(a[68]), "r"(b[0]), "r"(b[4]), "r"(of_a), "r"(of_b));
}
