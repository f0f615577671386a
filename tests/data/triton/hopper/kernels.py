"""Matrix products and attention for Hopper and Blackwell. `python kernels.py DIR` compiles them, with no GPU.

Each file starts with a line that gives the threads and the shared memory of its launch.
"""

import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def matmul(a, b, c, m, n, k, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    steps = tl.arange(0, DEPTH)
    left = a + rows * k + steps[None, :]
    right = b + steps[:, None] * n + columns
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, k, DEPTH):
        x = tl.load(left, (rows < m) & (steps[None, :] < k - start), other=0.0)
        y = tl.load(right, (steps[:, None] < k - start) & (columns < n), other=0.0)
        sums = tl.dot(x, y, sums)
        left += DEPTH
        right += DEPTH * n
    tl.store(c + rows * n + columns, sums.to(tl.float16), (rows < m) & (columns < n))


@triton.jit
def matmul_by_maps(a, b, c, k, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr, SPLIT: tl.constexpr):
    row = tl.program_id(0) * ROWS
    column = tl.program_id(1) * COLUMNS
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    for step in tl.range(tl.cdiv(k, DEPTH), warp_specialize=SPLIT):
        sums = tl.dot(a.load([row, step * DEPTH]), b.load([step * DEPTH, column]), sums)
    c.store([row, column], sums.to(tl.float16))


@triton.jit
def matmul_by_own_maps(a, b, c, m, n, k, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr, SPLIT: tl.constexpr):
    left = tl.make_tensor_descriptor(a, [m, k], [k, 1], [ROWS, DEPTH])
    right = tl.make_tensor_descriptor(b, [k, n], [n, 1], [DEPTH, COLUMNS])
    out = tl.make_tensor_descriptor(c, [m, n], [n, 1], [ROWS, COLUMNS])
    matmul_by_maps(left, right, out, k, ROWS, COLUMNS, DEPTH, SPLIT)


@triton.jit
def attend(queries, keys, values, sums, highest, total, scale):
    """Adds a tile of keys to a running softmax."""
    scores = tl.dot(queries, tl.trans(keys)) * scale
    higher = tl.maximum(highest, tl.max(scores, 1))
    weights = tl.exp2(scores - higher[:, None])
    shrink = tl.exp2(highest - higher)
    sums = tl.dot(weights.to(tl.float16), values, sums * shrink[:, None])
    return sums, higher, total * shrink + tl.sum(weights, 1)


@triton.jit
def attention(q, k, v, out, scale, length, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr):
    head = tl.program_id(1) * length
    across = tl.arange(0, DEPTH)[None, :]
    own = (head + tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]) * DEPTH + across
    queries = tl.load(q + own)
    sums = tl.zeros((ROWS, DEPTH), tl.float32)
    highest = tl.full((ROWS,), -float("inf"), tl.float32)
    total = tl.zeros((ROWS,), tl.float32)
    for start in range(0, length, COLUMNS):
        at = (head + start + tl.arange(0, COLUMNS)[:, None]) * DEPTH + across
        sums, highest, total = attend(queries, tl.load(k + at), tl.load(v + at), sums, highest, total, scale)
    tl.store(out + own, (sums / total[:, None]).to(tl.float16))


@triton.jit
def attention_by_maps(q, k, v, out, scale, length, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr, SPLIT: tl.constexpr):
    head = tl.program_id(1) * length
    row = head + tl.program_id(0) * ROWS
    queries = q.load([row, 0])
    sums = tl.zeros((ROWS, DEPTH), tl.float32)
    highest = tl.full((ROWS,), -float("inf"), tl.float32)
    total = tl.zeros((ROWS,), tl.float32)
    for start in tl.range(0, length, COLUMNS, warp_specialize=SPLIT):
        at = [head + start, 0]
        sums, highest, total = attend(queries, k.load(at), v.load(at), sums, highest, total, scale)
    out.store([row, 0], (sums / total[:, None]).to(tl.float16))


def build(kernel: triton.JITFunction, arch: int, tile: tuple[int, int, int], split: bool = False, **options: int) -> str:
    rows, columns, depth = tile
    boxes = {
        "a": (rows, depth), "b": (depth, columns), "c": (rows, columns),
        "q": (rows, depth), "k": (columns, depth), "v": (columns, depth), "out": (rows, depth),
    }
    constants = {"ROWS": rows, "COLUMNS": columns, "DEPTH": depth, "SPLIT": split}
    constants = {name: value for name, value in constants.items() if name in kernel.arg_names}
    tensors = kernel.arg_names[: 4 if "scale" in kernel.arg_names else 3]

    def type_of(name: str) -> str:
        if name in constants:
            return "constexpr"
        if name not in tensors:
            return "fp32" if name == "scale" else "i32"
        return "tensordesc<fp16[%d, %d]>" % boxes[name] if kernel.__name__.endswith("by_maps") else "*fp16"

    signature = {name: type_of(name) for name in kernel.arg_names}
    aligned = {(at,): [["tt.divisibility", 16]] for at, it in enumerate(signature.values()) if it in ("*fp16", "i32")}
    source = triton.compiler.ASTSource(kernel, signature, constants, aligned)
    compiled = triton.compile(source, GPUTarget("cuda", arch, 32), options)
    found = compiled.metadata
    code = compiled.asm["ptx"].split("\t.file")[0]
    lines = (line.split("//")[0].strip() for line in code.splitlines())
    kept = (line for line in lines if line and not line.startswith((".loc", "$L__tmp", "$L__func")))
    head = f"// threads {32 * found.num_warps}, shared {found.shared}, scratch {found.global_scratch_size}"
    return "\n".join([head, *kept, ""])


KERNELS = {
    "matmul": (matmul, 90, (128, 128, 64), False, {"num_warps": 8, "num_stages": 3}),
    "matmul_by_maps": (matmul_by_maps, 90, (128, 128, 64), False, {"num_warps": 8, "num_stages": 3}),
    "matmul_specialised": (matmul_by_maps, 90, (64, 128, 64), True, {"num_warps": 4, "num_stages": 3}),
    "matmul_in_clusters": (matmul_by_maps, 90, (128, 128, 64), False, {"num_warps": 4, "num_stages": 3, "num_ctas": 2}),
    "matmul_by_own_maps": (matmul_by_own_maps, 90, (64, 64, 64), False, {"num_warps": 4, "num_stages": 2}),
    "matmul_sm_120": (matmul_by_maps, 120, (64, 64, 32), False, {"num_warps": 4, "num_stages": 3}),
    "attention": (attention, 90, (64, 64, 64), False, {"num_warps": 4, "num_stages": 2}),
    "attention_by_maps": (attention_by_maps, 90, (64, 64, 64), False, {"num_warps": 4, "num_stages": 2}),
    "attention_specialised": (attention_by_maps, 90, (64, 64, 64), True, {"num_warps": 4, "num_stages": 2}),
}

if __name__ == "__main__":
    for name, (kernel, arch, tile, split, options) in KERNELS.items():
        Path(sys.argv[1], f"{name}.ptx").write_text(build(kernel, arch, tile, split, **options))
