"""Writes the PTX of a few Triton kernels for sm_80 into a folder. It needs Triton, but no GPU.

Beside each NAME.ptx is NAME.json, with the threads and the shared memory of its launch.
"""

import json
import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def gemm(a, b, c, m, n, k, TILE: tl.constexpr, TILE_K: tl.constexpr):
    """c[m, n] = a[m, k] @ b[k, n]"""
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), c.dtype.element_ty)
    for start in range(0, k, TILE_K):
        ks = start + tl.arange(0, TILE_K)
        left = tl.load(a + rows * k + ks[None, :], (rows < m) & (ks[None, :] < k), 0)
        right = tl.load(b + ks[:, None] * n + columns, (ks[:, None] < k) & (columns < n), 0)
        total = tl.dot(left, right, total, out_dtype=c.dtype.element_ty)
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


@triton.jit
def attention(q, k, v, out, length, TILE: tl.constexpr, WIDTH: tl.constexpr):
    """out = softmax(q @ k.T / sqrt(WIDTH)) @ v, with a running maximum. TILE divides length."""
    tile = tl.arange(0, TILE)[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]
    own = tl.program_id(0) * TILE * WIDTH + tile
    queries = tl.load(q + own)
    maximum = tl.full((TILE,), -float("inf"), tl.float32)
    weight = tl.zeros((TILE,), tl.float32)
    total = tl.zeros((TILE, WIDTH), tl.float32)
    for start in range(0, length, TILE):
        scores = tl.dot(queries, tl.trans(tl.load(k + start * WIDTH + tile))) * WIDTH**-0.5
        new_maximum = tl.maximum(maximum, tl.max(scores, 1))
        shares = tl.exp(scores - new_maximum[:, None])
        decay = tl.exp(maximum - new_maximum)
        weight = weight * decay + tl.sum(shares, 1)
        values = tl.load(v + start * WIDTH + tile)
        total = tl.dot(shares.to(tl.float16), values, total * decay[:, None])
        maximum = new_maximum
    tl.store(out + own, (total / weight[:, None]).to(tl.float16))


def write(path, function, types, **constants):
    signature = dict(zip(function.arg_names, types + ["constexpr"] * len(constants), strict=True))
    # Only operands that are known to be aligned are copied with cp.async.
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(len(types))}
    kernel = triton.compile(
        ASTSource(function, signature, constants, aligned),
        target=GPUTarget("cuda", 80, 32),
        options={"num_warps": 4, "num_stages": 3},
    )
    path.with_suffix(".ptx").write_text(kernel.asm["ptx"])
    launch = {"threads": 32 * kernel.metadata.num_warps, "shared_bytes": kernel.metadata.shared}
    path.with_suffix(".json").write_text(json.dumps(launch))


def main(folder):
    for name, operand, result, tile_k in [
        ("float16", "*fp16", "*fp32", 32),
        ("float16_sums", "*fp16", "*fp16", 32),
        ("bfloat16", "*bf16", "*fp32", 32),
        ("tf32", "*fp32", "*fp32", 16),
        ("int8", "*i8", "*i32", 64),
    ]:
        types = [operand, operand, result, "i32", "i32", "i32"]
        write(folder / name, gemm, types, TILE=64, TILE_K=tile_k)
    write(folder / "attention", attention, ["*fp16"] * 4 + ["i32"], TILE=64, WIDTH=32)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
