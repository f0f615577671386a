// options: -lineinfo
// The kernels of one GPT-2 step, which takes one token. Matrices are row-major.
//
// The token and its position come through pointers. A recorded step keeps its scalar arguments for
// ever, but reads its buffers anew at each replay.

constexpr unsigned WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffff;

__device__ unsigned thread_index() {
    return blockIdx.x * blockDim.x + threadIdx.x;
}

// Gives each lane the sum over its warp.
__device__ float warp_sum(float value) {
    for (unsigned distance = WARP / 2; distance > 0; distance /= 2) {
        value += __shfl_xor_sync(ALL_LANES, value, distance);
    }
    return value;
}

// Gives each lane the largest value in its warp.
__device__ float warp_max(float value) {
    for (unsigned distance = WARP / 2; distance > 0; distance /= 2) {
        value = fmaxf(value, __shfl_xor_sync(ALL_LANES, value, distance));
    }
    return value;
}

// The dot product of two vectors, by a warp whose lanes are threadIdx.x.
__device__ float warp_dot(const float* a, const float* b, unsigned len) {
    float sum = 0;
    for (unsigned i = threadIdx.x; i < len; i += WARP) {
        sum += a[i] * b[i];
    }
    return warp_sum(sum);
}

// Adds the token's row of one table to the position's row of the other. A thread for each element.
extern "C" __global__ void embed(const unsigned* token, const unsigned* position,
                                 const float* token_table, const float* position_table, float* out,
                                 unsigned width) {
    unsigned i = thread_index();
    if (i < width) {
        out[i] = token_table[*token * width + i] + position_table[*position * width + i];
    }
}

// Brings x to mean 0 and variance 1, then scales and shifts it. One warp.
extern "C" __global__ void layer_norm(const float* x, const float* weight, const float* bias,
                                      float* out, unsigned width, float epsilon) {
    float sum = 0;
    for (unsigned i = threadIdx.x; i < width; i += WARP) {
        sum += x[i];
    }
    float mean = warp_sum(sum) / width;

    float squares = 0;
    for (unsigned i = threadIdx.x; i < width; i += WARP) {
        squares += (x[i] - mean) * (x[i] - mean);
    }
    float scale = rsqrtf(warp_sum(squares) / width + epsilon);

    for (unsigned i = threadIdx.x; i < width; i += WARP) {
        out[i] = (x[i] - mean) * scale * weight[i] + bias[i];
    }
}

// out = x * weight + bias, where weight has a row for each input. A block takes 32 columns, so that
// a warp reads neighbouring weights, and its warps (threadIdx.y) share out the rows.
extern "C" __global__ void linear(const float* x, const float* weight, const float* bias, float* out,
                                  unsigned inputs, unsigned outputs) {
    __shared__ float partial_sums[WARP][WARP];
    unsigned column = thread_index();

    float sum = 0;
    if (column < outputs) {
#pragma unroll 4
        for (unsigned row = threadIdx.y; row < inputs; row += blockDim.y) {
            sum += x[row] * weight[row * outputs + column];
        }
    }
    partial_sums[threadIdx.y][threadIdx.x] = sum;
    __syncthreads();

    if (threadIdx.y == 0 && column < outputs) {
        float total = bias[column];
        for (unsigned warp = 0; warp < blockDim.y; warp++) {
            total += partial_sums[warp][threadIdx.x];
        }
        out[column] = total;
    }
}

// Copies a key or a value to the position's row of its cache. A thread for each element.
extern "C" __global__ void remember(const float* x, const unsigned* position, float* cache,
                                    unsigned width) {
    unsigned i = thread_index();
    if (i < width) {
        cache[*position * width + i] = x[i];
    }
}

// Averages the values up to this position, each weighted by how well its key matches the query.
// A block of several warps (threadIdx.y) for each head, with a shared float for each position.
extern "C" __global__ void attend(const float* query, const float* keys, const float* values,
                                  const unsigned* position, float* out, unsigned head_width) {
    extern __shared__ float scores[];
    unsigned width = gridDim.x * head_width;
    unsigned head = blockIdx.x * head_width;
    unsigned seen = *position + 1;

    for (unsigned row = threadIdx.y; row < seen; row += blockDim.y) {
        float match = warp_dot(query + head, keys + row * width + head, head_width);
        if (threadIdx.x == 0) {
            scores[row] = match / sqrtf(head_width);
        }
    }
    __syncthreads();

    // The first warp turns the scores into weights that sum to 1.
    if (threadIdx.y == 0) {
        float highest = scores[0];
        for (unsigned row = threadIdx.x; row < seen; row += WARP) {
            highest = fmaxf(highest, scores[row]);
        }
        highest = warp_max(highest);

        float total = 0;
        for (unsigned row = threadIdx.x; row < seen; row += WARP) {
            total += expf(scores[row] - highest);
        }
        total = warp_sum(total);
        __syncwarp();

        for (unsigned row = threadIdx.x; row < seen; row += WARP) {
            scores[row] = expf(scores[row] - highest) / total;
        }
    }
    __syncthreads();

    for (unsigned i = threadIdx.y * WARP + threadIdx.x; i < head_width; i += blockDim.y * WARP) {
        float sum = 0;
        for (unsigned row = 0; row < seen; row++) {
            sum += scores[row] * values[row * width + head + i];
        }
        out[head + i] = sum;
    }
}

// GELU in place, in the form with tanh that GPT-2 was trained with. A thread for each element.
extern "C" __global__ void gelu(float* x, unsigned len) {
    constexpr float ROOT_OF_2_OVER_PI = 0.7978845608f;
    unsigned i = thread_index();
    if (i < len) {
        float v = x[i];
        x[i] = 0.5f * v * (1 + tanhf(ROOT_OF_2_OVER_PI * (v + 0.044715f * v * v * v)));
    }
}

// x += change. A thread for each element.
extern "C" __global__ void add(float* x, const float* change, unsigned len) {
    unsigned i = thread_index();
    if (i < len) {
        x[i] += change[i];
    }
}

// Scores each token by the dot product of its row with x. A warp (threadIdx.y) for each token.
extern "C" __global__ void unembed(const float* x, const float* token_table, float* logits,
                                   unsigned width, unsigned tokens) {
    unsigned token = blockIdx.x * blockDim.y + threadIdx.y;
    if (token < tokens) {
        float logit = warp_dot(x, token_table + token * width, width);
        if (threadIdx.x == 0) {
            logits[token] = logit;
        }
    }
}
