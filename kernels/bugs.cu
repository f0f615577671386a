// options: -lineinfo
// Each kernel has a planted bug, which `bug` switches on.

extern "C" __global__ void overrun(unsigned* x, bool bug) { x[bug ? 64 : 63] = 1; }

extern "C" __global__ void misaligned(char* x, bool bug) { *(unsigned*)(x + (bug ? 2 : 4)) = 1; }

extern "C" __global__ void unwritten(unsigned* x, bool bug) {
    __shared__ unsigned words[64];
    if (!bug || threadIdx.x != 7) words[threadIdx.x] = 1;
    __syncthreads();
    x[threadIdx.x] = words[63 - threadIdx.x];
}

extern "C" __global__ void racy(unsigned* x, bool bug) {
    __shared__ unsigned words[64];
    words[threadIdx.x] = 0;
    __syncthreads();
    words[threadIdx.x] = threadIdx.x;
    if (!bug) __syncthreads();
    x[threadIdx.x] = words[63 - threadIdx.x];
}

extern "C" __global__ void deadlock(unsigned* x, bool bug) {
    if (bug && threadIdx.x < 32) asm volatile("bar.sync 1;");
    else asm volatile("bar.sync 2;");
    x[threadIdx.x] = 1;
}

extern "C" __global__ void runaway(volatile unsigned* x, bool bug) {
    while (x[0] == 0 && bug) {}
}

extern "C" __global__ void freed(unsigned* x, bool bug) {
    volatile unsigned* word = (unsigned*)malloc(4);
    *word = 1;
    if (bug) free((void*)word);
    x[threadIdx.x] = *word;
    if (!bug) free((void*)word);
}

extern "C" __global__ void asserts(unsigned* x, bool bug) { assert(!bug); }

extern "C" __global__ void traps(unsigned* x, bool bug) {
    if (bug) __trap();
}

extern "C" __global__ void textured(float* x, bool bug) {
    if (bug) x[0] = tex1Dfetch<float>((cudaTextureObject_t)1, 0);
}

extern "C" __global__ void halo(unsigned* x, bool bug) {
    __shared__ unsigned left[64], right[64];
    left[threadIdx.x] = right[threadIdx.x] = threadIdx.x;
    __syncthreads();
    x[threadIdx.x] = left[threadIdx.x + bug] + right[63 - threadIdx.x];
}
