"""Triton's add, softmax and matmul against NumPy, by a client that knows nothing of its driver."""

import ml_dtypes
import numpy as np
import triton
import triton.language as tl
from cuda.bindings import driver
from triton.tools.tensor_descriptor import TensorDescriptor

TYPES = {
    np.dtype(np.float32): tl.float32,
    np.dtype(np.float16): tl.float16,
    np.dtype(ml_dtypes.bfloat16): tl.bfloat16,
    np.dtype(ml_dtypes.float8_e4m3fn): tl.float8e4nv,
    np.dtype(np.int8): tl.int8,
}


def check(result):
    assert result[0] == driver.CUresult.CUDA_SUCCESS, result[0]
    return result[1] if len(result) > 1 else None


class Array:
    """What Triton needs of a tensor."""

    def __init__(self, host):
        self.host = np.ascontiguousarray(host)
        self.dtype = TYPES[self.host.dtype]
        self.shape = self.host.shape
        self.address = check(driver.cuMemAlloc(self.host.nbytes))
        check(driver.cuMemcpyHtoD(self.address, self.host.ctypes.data, self.host.nbytes))

    def data_ptr(self):
        return int(self.address)

    def element_size(self):
        return self.host.itemsize

    def download(self):
        check(driver.cuMemcpyDtoH(self.host.ctypes.data, self.address, self.host.nbytes))
        return self.host


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


@triton.jit
def softmax(x, out, width, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0) * width + column
    row = tl.load(x + at, column < width, other=-float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(out + at, powers / tl.sum(powers), column < width)


@triton.jit
def matmul(a, b, c, m, n, k, a_row, a_step, b_step, b_column, SUM: tl.constexpr, TILE: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    sums = tl.zeros((TILE, TILE), SUM)
    for start in range(0, k, DEPTH):
        steps = start + tl.arange(0, DEPTH)
        left = tl.load(a + rows * a_row + steps[None, :] * a_step, (rows < m) & (steps[None, :] < k), other=0.0)
        right = tl.load(b + steps[:, None] * b_step + columns * b_column, (steps[:, None] < k) & (columns < n), other=0.0)
        sums = tl.dot(left, right, sums, out_dtype=SUM)
    tl.store(c + rows * n + columns, sums.to(tl.float32), (rows < m) & (columns < n))


@triton.jit
def matmul_by_maps(a, b, c, k, TILE: tl.constexpr, DEPTH: tl.constexpr):
    row = tl.program_id(0) * TILE
    column = tl.program_id(1) * TILE
    sums = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, DEPTH):
        sums = tl.dot(a.load([row, start]), b.load([start, column]), sums)
    c.store([row, column], sums)


@triton.jit
def matmul_by_own_maps(a, b, c, m, n, k, TILE: tl.constexpr, DEPTH: tl.constexpr):
    left = tl.make_tensor_descriptor(a, [m, k], [k, 1], [TILE, DEPTH])
    right = tl.make_tensor_descriptor(b, [k, n], [n, 1], [DEPTH, TILE])
    matmul_by_maps(left, right, tl.make_tensor_descriptor(c, [m, n], [n, 1], [TILE, TILE]), k, TILE, DEPTH)


random = np.random.default_rng(1)
M, N, K = 144, 80, 208
TILE = 64
GRID = (triton.cdiv(M, TILE), triton.cdiv(N, TILE))


def factors(dtype):
    """Small whole numbers, whose products are exact in every type and in any order."""
    a, b = random.integers(-4, 5, (M, K)), random.integers(-4, 5, (K, N))
    return a.astype(dtype), b.astype(dtype), Array(np.zeros((M, N), np.float32)), a @ b


def check_add():
    x, y = random.random((2, 3001), np.float32)
    out = Array(np.zeros_like(x))
    add[(3,)](Array(x), Array(y), out, len(x), BLOCK=1024)
    np.testing.assert_array_equal(out.download(), x + y)


def check_softmax():
    x = random.standard_normal((7, 781), np.float32)
    out = Array(np.zeros_like(x))
    softmax[(7,)](Array(x), out, 781, BLOCK=1024)
    np.testing.assert_allclose(out.download(), np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)


def check_matmul(dtype, depth, flips_a=False, flips_b=False):
    a, b, c, expected = factors(dtype)
    strides = (*((1, M) if flips_a else (K, 1)), *((1, K) if flips_b else (N, 1)))
    a, b = Array(a.T if flips_a else a), Array(b.T if flips_b else b)
    sum_type = tl.int32 if dtype == np.int8 else tl.float32
    kernel = matmul[GRID](a, b, c, M, N, K, *strides, SUM=sum_type, TILE=TILE, DEPTH=depth)
    np.testing.assert_array_equal(c.download(), expected)
    return kernel.asm["ptx"]


def check_matmul_by_maps(depth):
    def mapped(array, box):
        return TensorDescriptor(array, list(array.shape), [array.shape[1], 1], box)

    a, b, c, expected = factors(np.float16)
    maps = mapped(Array(a), [TILE, depth]), mapped(Array(b), [depth, TILE]), mapped(c, [TILE, TILE])
    kernel = matmul_by_maps[GRID](*maps, K, TILE=TILE, DEPTH=depth)
    np.testing.assert_array_equal(c.download(), expected)
    assert "cp.async.bulk.tensor" in kernel.asm["ptx"]


def check_matmul_by_own_maps():
    triton.set_allocator(lambda size, alignment, stream: Array(np.zeros(size, np.int8)))
    a, b, c, expected = factors(np.float16)
    kernel = matmul_by_own_maps[GRID](Array(a), Array(b), c, M, N, K, TILE=TILE, DEPTH=32)
    np.testing.assert_array_equal(c.download(), expected)
    assert "tensormap.replace" in kernel.asm["ptx"]


check(driver.cuInit(0))
check(driver.cuCtxSetCurrent(check(driver.cuDevicePrimaryCtxRetain(0))))
arch = triton.runtime.driver.active.get_current_target().arch
check_add()
check_softmax()
assert ("wgmma" in check_matmul(np.float16, 32)) == (arch == 90)
if arch == 90:
    # Each swizzle, with each factor along its depth and across it.
    for depth in (16, 64):
        check_matmul(np.float16, depth, flips_b=True)
        check_matmul(ml_dtypes.bfloat16, depth, flips_a=True)
    check_matmul(np.float32, 32, flips_b=True)
    check_matmul(np.int8, 64, flips_b=True)
if arch >= 90:
    check_matmul(ml_dtypes.float8_e4m3fn, 64, flips_b=True)
    for depth in (16, 32, 64):
        check_matmul_by_maps(depth)
    check_matmul_by_own_maps()
print(f"Triton ran add, softmax and matmul on sm_{arch}")
