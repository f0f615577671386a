// Kernels as people commonly write them, none of which loads an index or an address. Their bounds
// follow from a launch's scalars, shape and view lengths. tests/checked/ordinary.rs launches each.
#include <assert.h>
#include <cuda_fp16.h>
#include <mma.h>

#define KERNEL extern "C" __global__ void

__device__ float warp_sum(float value) {
    for (int offset = 16; offset > 0; offset >>= 1) value += __shfl_xor_sync(0xffffffff, value, offset);
    return value;
}

// Guards and grid-stride loops.

KERNEL add_int(const float* a, const float* b, float* c, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) c[i] = a[i] + b[i];
}

KERNEL scale_unsigned(__half* x, __half factor, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    x[i] = __hmul(x[i], factor);
}

KERNEL relu_size_t(const float* in, float* out, size_t n) {
    size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        if (in[i] > 0) out[i] = in[i];
    }
}

KERNEL axpy_grid_stride(int n, float a, const float* __restrict__ x, float* __restrict__ y) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) y[i] += a * x[i];
}

KERNEL fill_grid_stride(float* out, float value, size_t n) {
    size_t stride = (size_t)blockDim.x * gridDim.x;
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += stride) out[i] = value;
}

KERNEL square_grid_unrolled(const float* __restrict__ in, float* __restrict__ out, int n) {
    int stride = blockDim.x * gridDim.x;
#pragma unroll 4
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += stride) out[i] = in[i] * in[i];
}

// A thread for every four elements, rounded up.
KERNEL double_float4(const float* in, float* out, int n) {
    int i = 4 * (blockIdx.x * blockDim.x + threadIdx.x);
    if (i + 3 < n) {
        float4 v = *reinterpret_cast<const float4*>(in + i);
        *reinterpret_cast<float4*>(out + i) = make_float4(2 * v.x, 2 * v.y, 2 * v.z, 2 * v.w);
    } else {
        for (; i < n; i++) out[i] = 2 * in[i];
    }
}

KERNEL copy_float4_grid_stride(const float* in, float* out, int n) {
    int first = blockIdx.x * blockDim.x + threadIdx.x;
    for (int i = first; i < n / 4; i += blockDim.x * gridDim.x) {
        reinterpret_cast<float4*>(out)[i] = reinterpret_cast<const float4*>(in)[i];
    }
    if (first < n % 4) out[n - 1 - first] = in[n - 1 - first];
}

// Loops over rows.

KERNEL row_sums(const float* matrix, float* sums, int rows, int columns) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float sum = 0;
    for (int j = 0; j < columns; j++) sum += matrix[row * columns + j];
    sums[row] = sum;
}

// A warp for each row.
KERNEL gemv_warp(const float* a, const float* x, float* y, int rows, int columns) {
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
    int lane = threadIdx.x % 32;
    if (row >= rows) return;
    float sum = 0;
    for (int j = lane; j < columns; j += 32) sum += a[row * columns + j] * x[j];
    sum = warp_sum(sum);
    if (lane == 0) y[row] = sum;
}

// A block for each row.
KERNEL bias_rows(float* x, const float* __restrict__ bias, int columns) {
    float* row = x + (size_t)blockIdx.x * columns;
#pragma unroll 4
    for (int j = threadIdx.x; j < columns; j += blockDim.x) row[j] += bias[j];
}

KERNEL suffix_sums(const float* in, float* out, int rows, int columns) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    float sum = 0;
    for (int j = columns - 1; j >= 0; j--) {
        sum += in[row * columns + j];
        out[row * columns + j] = sum;
    }
}

KERNEL reverse_in_place(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n / 2) {
        float first = x[i];
        x[i] = x[n - 1 - i];
        x[n - 1 - i] = first;
    }
}

KERNEL lower_triangular_product(const float* a, const float* x, float* y, int n) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= n) return;
    float sum = 0;
    for (int j = 0; j <= row; j++) sum += a[row * n + j] * x[j];
    y[row] = sum;
}

KERNEL mirror_upper_triangle(float* a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    for (int j = i + 1; j < n; j++) a[j * n + i] = a[i * n + j];
}

// The pitches are in bytes.
KERNEL copy_pitched(const float* in, size_t in_pitch, float* out, size_t out_pitch, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height) {
        const float* from = (const float*)((const char*)in + y * in_pitch);
        float* to = (float*)((char*)out + y * out_pitch);
        to[x] = from[x];
    }
}

// Matrices, all row-major. a is m by k, b is k by n, and c is m by n.

KERNEL matmul_naive(const float* a, const float* b, float* c, int m, int n, int k) {
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    int column = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < m && column < n) {
        float sum = 0;
        for (int i = 0; i < k; i++) sum += a[row * k + i] * b[i * n + column];
        c[row * n + column] = sum;
    }
}

constexpr int TILE = 16;

KERNEL matmul_tiled(const float* a, const float* b, float* c, int m, int n, int k) {
    __shared__ float left[TILE][TILE];
    __shared__ float right[TILE][TILE];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * TILE + ty, column = blockIdx.x * TILE + tx;
    float sum = 0;
    for (int t = 0; t < (k + TILE - 1) / TILE; t++) {
        left[ty][tx] = row < m && t * TILE + tx < k ? a[row * k + t * TILE + tx] : 0.0f;
        right[ty][tx] = column < n && t * TILE + ty < k ? b[(t * TILE + ty) * n + column] : 0.0f;
        __syncthreads();
        for (int i = 0; i < TILE; i++) sum += left[ty][i] * right[i][tx];
        __syncthreads();
    }
    if (row < m && column < n) c[row * n + column] = sum;
}

// A warp for each tile of c. All sizes are multiples of 16.
KERNEL matmul_wmma(const __half* a, const __half* b, float* c, int m, int n, int k) {
    using namespace nvcuda::wmma;
    int row = (blockIdx.x * blockDim.x + threadIdx.x) / warpSize * 16;
    int column = (blockIdx.y * blockDim.y + threadIdx.y) * 16;
    if (row >= m || column >= n) return;
    fragment<matrix_a, 16, 16, 16, __half, row_major> left;
    fragment<matrix_b, 16, 16, 16, __half, row_major> right;
    fragment<accumulator, 16, 16, 16, float> sum;
    fill_fragment(sum, 0.0f);
    for (int i = 0; i < k; i += 16) {
        load_matrix_sync(left, a + row * k + i, k);
        load_matrix_sync(right, b + i * n + column, n);
        mma_sync(sum, left, right, sum);
    }
    store_matrix_sync(c + row * n + column, sum, n, mem_row_major);
}

// In blocks of 32 by 8, each of which moves a tile of 32 by 32.
KERNEL transpose_padded(const float* in, float* out, int width, int height) {
    __shared__ float tile[32][33];
    int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 32 + threadIdx.y;
    for (int j = 0; j < 32; j += 8) {
        if (x < width && y + j < height) tile[threadIdx.y + j][threadIdx.x] = in[(y + j) * width + x];
    }
    __syncthreads();
    x = blockIdx.y * 32 + threadIdx.x;
    y = blockIdx.x * 32 + threadIdx.y;
    for (int j = 0; j < 32; j += 8) {
        if (x < height && y + j < width) out[(y + j) * height + x] = tile[threadIdx.x][threadIdx.y + j];
    }
}

// Stencils.

KERNEL smooth_clamped(const float* in, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = in[max(i - 1, 0)] + 2 * in[i] + in[min(i + 1, n - 1)];
}

KERNEL smooth_guarded(const float* in, float* out, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float sum = in[i];
    if (i > 0) sum += in[i - 1];
    if (i < n - 1) sum += in[i + 1];
    out[i] = sum;
}

KERNEL smooth_periodic(const float* in, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = in[(i + n - 1) % n] + in[i] + in[(i + 1) % n];
}

constexpr int RADIUS = 3, SPAN = 64;

KERNEL smooth_halo(const float* in, float* out, int n) {
    __shared__ float window[SPAN + 2 * RADIUS];
    int i = blockIdx.x * SPAN + threadIdx.x;
    int local = threadIdx.x + RADIUS;
    window[local] = i < n ? in[i] : 0.0f;
    if (threadIdx.x < RADIUS) {
        window[local - RADIUS] = i >= RADIUS ? in[i - RADIUS] : 0.0f;
        window[local + SPAN] = i + SPAN < n ? in[i + SPAN] : 0.0f;
    }
    __syncthreads();
    if (i >= n) return;
    float sum = 0;
    for (int offset = -RADIUS; offset <= RADIUS; offset++) sum += window[local + offset];
    out[i] = sum;
}

KERNEL jacobi_interior(const float* in, float* out, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x > 0 && x < width - 1 && y > 0 && y < height - 1) {
        int i = y * width + x;
        out[i] = 0.25f * (in[i - 1] + in[i + 1] + in[i - width] + in[i + width]);
    }
}

KERNEL blur_clamped(const unsigned char* in, unsigned char* out, int width, int height, int radius) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    int sum = 0;
    for (int dy = -radius; dy <= radius; dy++) {
        for (int dx = -radius; dx <= radius; dx++) {
            sum += in[min(max(y + dy, 0), height - 1) * width + min(max(x + dx, 0), width - 1)];
        }
    }
    out[y * width + x] = sum / ((2 * radius + 1) * (2 * radius + 1));
}

KERNEL laplace_halo(const float* in, float* out, int width, int height) {
    __shared__ float tile[TILE + 2][TILE + 2];
    for (int i = threadIdx.y * TILE + threadIdx.x; i < (TILE + 2) * (TILE + 2); i += TILE * TILE) {
        int row = i / (TILE + 2), column = i % (TILE + 2);
        int y = blockIdx.y * TILE + row - 1, x = blockIdx.x * TILE + column - 1;
        tile[row][column] = x >= 0 && x < width && y >= 0 && y < height ? in[y * width + x] : 0.0f;
    }
    __syncthreads();
    int x = blockIdx.x * TILE + threadIdx.x, y = blockIdx.y * TILE + threadIdx.y;
    int tx = threadIdx.x + 1, ty = threadIdx.y + 1;
    if (x < width && y < height) {
        out[y * width + x] =
            tile[ty - 1][tx] + tile[ty + 1][tx] + tile[ty][tx - 1] + tile[ty][tx + 1] - 4 * tile[ty][tx];
    }
}

// One index taken apart by division.

KERNEL nchw_to_nhwc(const float* in, float* out, int batch, int channels, int height, int width) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= batch * channels * height * width) return;
    int w = i % width;
    int h = i / width % height;
    int c = i / (width * height) % channels;
    int n = i / (width * height * channels);
    out[((n * height + h) * width + w) * channels + c] = in[i];
}

// A thread for each element of `patches`, which has a row for each channel and place in the window.
KERNEL im2col(const float* image, float* patches, int total, int height, int width, int window, int pad,
              int stride, int out_height, int out_width) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < total; i += blockDim.x * gridDim.x) {
        int rest = i;
        int out_x = rest % out_width;
        rest /= out_width;
        int out_y = rest % out_height;
        rest /= out_height;
        int dx = rest % window;
        rest /= window;
        int dy = rest % window;
        int channel = rest / window;
        int y = out_y * stride - pad + dy, x = out_x * stride - pad + dx;
        bool inside = y >= 0 && y < height && x >= 0 && x < width;
        patches[i] = inside ? image[(channel * height + y) * width + x] : 0.0f;
    }
}

// The last window of a row or a column may be cut short.
KERNEL max_pool(const float* in, float* out, int planes, int height, int width, int window) {
    int out_height = (height + window - 1) / window, out_width = (width + window - 1) / window;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= planes * out_height * out_width) return;
    int left = i % out_width * window, top = i / out_width % out_height * window;
    int right = min(left + window, width), bottom = min(top + window, height);
    const float* plane = in + i / (out_width * out_height) * height * width;
    float best = -1e30f;
    for (int y = top; y < bottom; y++) {
        for (int x = left; x < right; x++) best = fmaxf(best, plane[y * width + x]);
    }
    out[i] = best;
}

// Without padding, so the output is smaller than the input.
KERNEL conv_valid(const float* in, const float* weights, float* out, int channels, int filters, int height,
                  int width, int window) {
    int out_height = height - window + 1, out_width = width - window + 1;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= filters * out_height * out_width) return;
    int x = i % out_width, y = i / out_width % out_height, filter = i / out_width / out_height;
    float sum = 0;
    for (int c = 0; c < channels; c++) {
        for (int dy = 0; dy < window; dy++) {
            for (int dx = 0; dx < window; dx++) {
                sum += in[(c * height + y + dy) * width + x + dx] *
                       weights[((filter * channels + c) * window + dy) * window + dx];
            }
        }
    }
    out[i] = sum;
}

// x is tokens by heads by head_width, and the tables are tokens by half of head_width.
KERNEL rope(float* x, const float* cosines, const float* sines, int tokens, int heads, int head_width) {
    int half = head_width / 2;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= tokens * heads * half) return;
    int pair = i % half, head = i / half, token = head / heads;
    float* vector = x + head * head_width;
    float c = cosines[token * half + pair], s = sines[token * half + pair];
    float first = vector[pair], second = vector[pair + half];
    vector[pair] = first * c - second * s;
    vector[pair + half] = first * s + second * c;
}

// Reductions and scans.

KERNEL sum_tree_static(const float* in, float* sums, int n) {
    __shared__ float partial[128];
    int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    partial[t] = i < n ? in[i] : 0.0f;
    __syncthreads();
    for (int step = 1; step < blockDim.x; step *= 2) {
        if (t % (2 * step) == 0) partial[t] += partial[t + step];
        __syncthreads();
    }
    if (t == 0) sums[blockIdx.x] = partial[0];
}

// A block takes two elements, and has one shared float, for each thread.
KERNEL sum_tree_dynamic(const float* in, float* sums, unsigned n) {
    extern __shared__ float scratch[];
    unsigned t = threadIdx.x, i = blockIdx.x * 2 * blockDim.x + t;
    float sum = i < n ? in[i] : 0.0f;
    if (i + blockDim.x < n) sum += in[i + blockDim.x];
    scratch[t] = sum;
    __syncthreads();
    for (unsigned step = blockDim.x / 2; step > 0; step >>= 1) {
        if (t < step) scratch[t] += scratch[t + step];
        __syncthreads();
    }
    if (t == 0) sums[blockIdx.x] = scratch[0];
}

KERNEL dot_warps(const float* a, const float* b, float* result, int n) {
    __shared__ float of_warp[32];
    float sum = 0;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) sum += a[i] * b[i];
    int lane = threadIdx.x % warpSize, warp = threadIdx.x / warpSize;
    sum = warp_sum(sum);
    if (lane == 0) of_warp[warp] = sum;
    __syncthreads();
    if (warp == 0) {
        sum = warp_sum(lane < blockDim.x / warpSize ? of_warp[lane] : 0.0f);
        if (lane == 0) atomicAdd(result, sum);
    }
}

// Two shared floats for each thread: a step reads one half and writes the other.
KERNEL scan_double_buffered(const float* in, float* out, int n) {
    extern __shared__ float scratch[];
    int t = threadIdx.x, size = blockDim.x, i = blockIdx.x * size + t;
    int current = 0;
    scratch[t] = i < n ? in[i] : 0.0f;
    __syncthreads();
    for (int offset = 1; offset < size; offset *= 2) {
        float value = scratch[current * size + t];
        if (t >= offset) value += scratch[current * size + t - offset];
        current = 1 - current;
        scratch[current * size + t] = value;
        __syncthreads();
    }
    if (i < n) out[i] = scratch[current * size + t];
}

// In blocks of 64, each of which scans 128 elements up a tree and down again.
KERNEL scan_tree(const int* in, int* out, int n) {
    __shared__ int tree[128];
    int t = threadIdx.x, first = blockIdx.x * 128;
    for (int j = t; j < 128; j += 64) tree[j] = first + j < n ? in[first + j] : 0;
    for (int step = 1; step <= 64; step *= 2) {
        __syncthreads();
        int j = (t + 1) * 2 * step - 1;
        if (j < 128) tree[j] += tree[j - step];
    }
    for (int step = 32; step > 0; step /= 2) {
        __syncthreads();
        int j = (t + 1) * 2 * step - 1;
        if (j + step < 128) tree[j + step] += tree[j];
    }
    __syncthreads();
    for (int j = t; j < 128; j += 64) {
        if (first + j < n) out[first + j] = tree[j];
    }
}

// A warp (threadIdx.y) for each row.
KERNEL softmax_rows(const float* in, float* out, int rows, int columns) {
    int row = blockIdx.x * blockDim.y + threadIdx.y;
    if (row >= rows) return;
    in += row * columns;
    out += row * columns;
    float highest = -1e30f;
    for (int j = threadIdx.x; j < columns; j += 32) highest = fmaxf(highest, in[j]);
    for (int offset = 16; offset > 0; offset >>= 1) {
        highest = fmaxf(highest, __shfl_xor_sync(0xffffffff, highest, offset));
    }
    float total = 0;
    for (int j = threadIdx.x; j < columns; j += 32) total += out[j] = __expf(in[j] - highest);
    total = warp_sum(total);
    for (int j = threadIdx.x; j < columns; j += 32) out[j] /= total;
}

// A block for each row, with two shared floats for each warp.
KERNEL layer_norm_rows(const float* in, const float* gamma, const float* beta, float* out, int columns,
                       float epsilon) {
    extern __shared__ float scratch[];
    int warps = blockDim.x >> 5;
    size_t start = (size_t)blockIdx.x * columns;
    float sum = 0, squares = 0;
    for (int j = threadIdx.x; j < columns; j += blockDim.x) {
        float value = in[start + j];
        sum += value;
        squares += value * value;
    }
    sum = warp_sum(sum);
    squares = warp_sum(squares);
    if ((threadIdx.x & 31) == 0) {
        scratch[threadIdx.x >> 5] = sum;
        scratch[warps + (threadIdx.x >> 5)] = squares;
    }
    __syncthreads();
    sum = squares = 0;
    for (int w = 0; w < warps; w++) {
        sum += scratch[w];
        squares += scratch[warps + w];
    }
    float mean = sum / columns, scale = rsqrtf(squares / columns - mean * mean + epsilon);
    for (int j = threadIdx.x; j < columns; j += blockDim.x) {
        out[start + j] = (in[start + j] - mean) * scale * gamma[j] + beta[j];
    }
}

// Arguments that decide what is reached.

struct Job {
    const float* in;
    float* out;
    int n;
};

KERNEL negate_job(Job job) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < job.n) job.out[i] = -job.in[i];
}

// `bias` and `before` may each be null.
KERNEL activate_optional(float* x, const float* bias, float* before, int rows, int columns) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= rows * columns) return;
    float value = x[i];
    if (bias != nullptr) value += bias[i % columns];
    if (before) before[i] = value;
    x[i] = fmaxf(value, 0.0f);
}

enum Broadcast { SCALAR, PER_ROW, PER_COLUMN, PER_ELEMENT };

KERNEL scale_by_mode(const float* in, const float* scale, float* out, int rows, int columns, Broadcast mode,
                     bool transposes) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y;
    if (column >= columns) return;
    float factor;
    switch (mode) {
        case SCALAR: factor = scale[0]; break;
        case PER_ROW: factor = scale[row]; break;
        case PER_COLUMN: factor = scale[column]; break;
        default: factor = scale[row * columns + column];
    }
    out[transposes ? column * rows + row : row * columns + column] = factor * in[row * columns + column];
}

KERNEL slice_asserted(const float* in, float* out, int len, int start, int step, int count) {
    assert(step > 0);
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    int from = start + i * step;
    assert(from >= 0 && from < len);
    out[i] = in[from];
}
