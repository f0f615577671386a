// Kernels that write their second argument, in the ways that tell apart what the check pass finds out:
// with a load of it or with none, and at fixed places or at varying ones.

#define KERNEL extern "C" __global__ void
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

KERNEL strided_tanh(const float* x, float* y, int n) {
    for (int i = INDEX; i < n; i += gridDim.x * blockDim.x) y[i] = tanhf(x[i]);
}

KERNEL sum_of_varying_length(const float* x, float* y, const int* lengths) {
    float sum = 0;
    for (int i = 0; i < lengths[INDEX]; i++) sum += x[i];
    y[INDEX] = sum;
}

KERNEL through_shared(const float* x, float* y) {
    __shared__ float tile[32];
    tile[threadIdx.x] = x[INDEX];
    __syncthreads();
    y[INDEX] = tile[31 - threadIdx.x];
}

KERNEL asserting(const float* x, float* y) {
    if (x[INDEX] < 0) __trap();
    y[INDEX] = x[INDEX];
}

KERNEL accumulate(const float* x, float* y) { y[INDEX] += x[INDEX]; }

KERNEL total(const float* x, float* y) { atomicAdd(y, x[INDEX]); }

KERNEL one_hot(const unsigned* index, float* y) { y[*index] = 1; }

KERNEL keep_positive(const float* x, float* y) {
    if (x[INDEX] > 0) y[INDEX] = x[INDEX];
}

KERNEL prefix_of_varying_length(const int* length, float* y) {
    for (int i = 0; i < *length; i++) y[i] = 1;
}

// The index is no function of what was loaded, but the number of its steps is.
KERNEL mark_first_zero(const int* x, float* y) {
    int i = 0;
    while (x[i] != 0) i++;
    y[i] = 1;
}

KERNEL through_loaded_pointer(float* const* pointers, float* y) { y[INDEX] = *pointers[INDEX]; }
