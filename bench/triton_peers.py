"""Writes the PTX of a plain Triton GEMM and flash attention for sm_80 into a folder.

It needs Triton, but no GPU. bench/main_loops.py sets Anyshape's kernels beside these. Each file is
named for its kernel and its configuration. Those are the ones that Triton's autotuner is usually
offered for float16 on an A100. The tiles divide the sizes, so no load has a mask.
"""

import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

# Rows, columns, K indices, warps and stages.
GEMM_CONFIGURATIONS = [(128, 128, 32, 4, 4), (128, 256, 64, 8, 3)]
# Queries, keys, warps and stages.
ATTENTION_CONFIGURATIONS = [(128, 64, 4, 3), (64, 64, 4, 3)]


@triton.jit
def gemm(a, b, c, n, k, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr):
    """c = a @ b, all row-major."""
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    left = a + rows * k + tl.arange(0, DEPTH)[None, :]
    right = b + tl.arange(0, DEPTH)[:, None] * n + columns
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for _ in range(0, k, DEPTH):
        total = tl.dot(tl.load(left), tl.load(right), total)
        left += DEPTH
        right += DEPTH * n
    tl.store(c + rows * n + columns, total.to(tl.float16))


@triton.jit
def attention(q, k, v, out, length, QUERIES: tl.constexpr, KEYS: tl.constexpr, WIDTH: tl.constexpr):
    """out = softmax(q @ k.T / sqrt(WIDTH)) @ v for each head, with the exponential in base 2."""
    head = tl.program_id(1) * length * WIDTH + tl.arange(0, WIDTH)[None, :]
    own = head + (tl.program_id(0) * QUERIES + tl.arange(0, QUERIES)[:, None]) * WIDTH
    keys = k + head + tl.arange(0, KEYS)[:, None] * WIDTH
    values = v + head + tl.arange(0, KEYS)[:, None] * WIDTH
    scale = WIDTH**-0.5 * 1.4426950408889634
    queries = tl.load(q + own)
    maximum = tl.full((QUERIES,), -float("inf"), tl.float32)
    weight = tl.zeros((QUERIES,), tl.float32)
    total = tl.zeros((QUERIES, WIDTH), tl.float32)
    for _ in range(0, length, KEYS):
        scores = tl.dot(queries, tl.trans(tl.load(keys)))
        new_maximum = tl.maximum(maximum, tl.max(scores, 1) * scale)
        shares = tl.exp2(scores * scale - new_maximum[:, None])
        decay = tl.exp2(maximum - new_maximum)
        weight = weight * decay + tl.sum(shares, 1)
        total = tl.dot(shares.to(tl.float16), tl.load(values), total * decay[:, None])
        maximum = new_maximum
        keys += KEYS * WIDTH
        values += KEYS * WIDTH
    tl.store(out + own, (total / weight[:, None]).to(tl.float16))


def write(folder, function, types, warps, stages, **tiles):
    signature = dict(zip(function.arg_names, types + ["constexpr"] * len(tiles), strict=True))
    # Only operands that are known to be aligned are copied with cp.async.
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(len(types))}
    kernel = triton.compile(
        ASTSource(function, signature, tiles, aligned),
        target=GPUTarget("cuda", 80, 32),
        options={"num_warps": warps, "num_stages": stages},
    )
    sizes = "x".join(map(str, tiles.values()))
    name = f"{function.__name__}-{sizes}-{warps}warps-{stages}stages.ptx"
    (folder / name).write_text(kernel.asm["ptx"])


def main(folder):
    for rows, columns, depth, warps, stages in GEMM_CONFIGURATIONS:
        types = ["*fp16"] * 3 + ["i32"] * 2
        write(folder, gemm, types, warps, stages, ROWS=rows, COLUMNS=columns, DEPTH=depth)
    for queries, keys, warps, stages in ATTENTION_CONFIGURATIONS:
        types = ["*fp16"] * 4 + ["i32"]
        write(folder, attention, types, warps, stages, QUERIES=queries, KEYS=keys, WIDTH=64)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
