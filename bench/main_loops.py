"""Counts the SASS in the main loops of Anyshape's kernels, and of Triton's, for sm_80."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bench import disassembly
from bench.gpu_compilers import assemble, compiled_for, output_of, planned, ptx_tools
from bench.matrix_report import COMPUTE_UNITS
from bench.report import markdown_table

TARGET = "sm_80"
SIDE = 4096
TOKENS = 2048
HEADS = 16
HEAD_WIDTH = 64
INT4_BLOCK = 32

MOST_TIMES_TRITON = 1.2
MOST_INSTRUCTIONS_A_WEIGHT = 4
WORD_VECTOR_BYTES = 16


@dataclass(frozen=True)
class MatrixLoop:
    """One warp's iteration of the loop with most matrix instructions."""

    name: str
    sass: list[str]

    def instructions_an_hmma(self) -> float:
        return len(self.sass) / disassembly.count(self.sass, disassembly.MATRIX)

    def bytes_a_flop(self) -> float:
        """From global memory, as if no cache held any, and every load were made."""
        loaded = sum(disassembly.loaded_bytes(self.sass)) * disassembly.WARP_LANES
        return loaded / disassembly.matrix_flops(self.sass)


def _assemblies(
    model: Path, shapes: Mapping[str, Sequence[int]], folder: Path, *options: str
) -> dict[str, str]:
    """Returns the disassembly of each kernel of a product, the most arithmetic first."""
    options += (f"--target={TARGET}", f"--compute-units={COMPUTE_UNITS}", "--no-accesses")
    dispatches = planned(model, shapes, folder, options=options)["dispatches"]
    kernels = compiled_for(folder, TARGET)
    return {
        own["kernel"]: kernels[own["kernel"]].assembly
        for own in dispatches
        if own["family"] in ("contraction", "attention")
    }


def _matrix_loops(assemblies: Mapping[str, str]) -> list[MatrixLoop]:
    return [
        MatrixLoop(name, sass)
        for name, assembly in assemblies.items()
        if (sass := disassembly.main_loop(assembly, disassembly.MATRIX))
    ]


def matrix_loops(
    model: Path, shapes: Mapping[str, Sequence[int]], folder: Path
) -> list[MatrixLoop]:
    """Returns those of a model with precision="fp16", at these sizes. `folder` must be empty."""
    return _matrix_loops(_assemblies(model, shapes, folder, "--fp16"))


def triton_loops(folder: Path) -> list[MatrixLoop]:
    """Returns those of bench/triton_peers.py, whose names start with their functions'."""
    folder.mkdir(parents=True)
    script = Path(__file__).with_name("triton_peers.py")
    output_of(ptx_tools() / "bin/python", script, folder, TRITON_CACHE_DIR=os.fspath(folder))
    return _matrix_loops(
        {source.stem: assemble(source, TARGET)[1] for source in sorted(folder.glob("*.ptx"))}
    )


def _save(
    path: Path,
    nodes: list[onnx.NodeProto],
    inputs: Mapping[str, Sequence[int | str]],
    element: int,
    **weights: np.ndarray,
) -> Path:
    graph = helper.make_graph(
        nodes,
        path.stem,
        [helper.make_tensor_value_info(name, element, shape) for name, shape in inputs.items()],
        [helper.make_tensor_value_info("y", element, None)],
        [numpy_helper.from_array(value, name) for name, value in weights.items()],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
    return path


def gemm_loops(folder: Path) -> list[MatrixLoop]:
    """A float16 product with stored weights, whose number of rows is open."""
    weights = np.random.default_rng(0).standard_normal((SIDE, SIDE), np.float32).astype(np.float16)
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    model = _save(folder / "gemm.onnx", nodes, {"x": ["m", SIDE]}, TensorProto.FLOAT16, w=weights)
    return matrix_loops(model, {"x": (SIDE, SIDE)}, folder / "gemm")


def attention_loops(folder: Path) -> list[MatrixLoop]:
    """Float16 attention without a mask, whose batch and length are open."""
    nodes = [
        helper.make_node("Transpose", ["k"], ["keys"], perm=[0, 1, 3, 2]),
        helper.make_node("MatMul", ["q", "keys"], ["scores"]),
        helper.make_node("Mul", ["scores", "scale"], ["logits"]),
        helper.make_node("Softmax", ["logits"], ["weights"]),
        helper.make_node("MatMul", ["weights", "v"], ["y"]),
    ]
    shape: list[int | str] = ["batch", HEADS, "tokens", HEAD_WIDTH]
    model = _save(
        folder / "attention.onnx",
        nodes,
        dict.fromkeys("qkv", shape),
        TensorProto.FLOAT16,
        scale=np.array(HEAD_WIDTH**-0.5, np.float16),
    )
    shapes = dict.fromkeys("qkv", (1, HEADS, TOKENS, HEAD_WIDTH))
    return matrix_loops(model, shapes, folder / "attention")


def int4_loop(folder: Path, has_zero_points: bool, accuracy_level: int) -> list[str]:
    """Returns the main loop of MatMulNBits on one row."""
    random = np.random.default_rng(0)
    blocks = SIDE // INT4_BLOCK
    weights: dict[str, np.ndarray] = {
        "w": random.integers(0, 256, (SIDE, blocks, INT4_BLOCK // 2), np.uint8),
        "scales": random.random((SIDE, blocks), np.float32),
    }
    if has_zero_points:
        weights["zero_points"] = random.integers(0, 256, (SIDE, blocks // 2), np.uint8)
    node = helper.make_node(
        "MatMulNBits",
        ["x", *weights],
        ["y"],
        domain="com.microsoft",
        K=SIDE,
        N=SIDE,
        block_size=INT4_BLOCK,
        accuracy_level=accuracy_level,
    )
    model = _save(folder / "int4.onnx", [node], {"x": ["m", SIDE]}, TensorProto.FLOAT, **weights)
    [assembly] = _assemblies(model, {"x": (1, SIDE)}, folder / "code").values()
    return disassembly.main_loop(assembly, disassembly.FMA)


def instructions_a_weight(sass: Sequence[str]) -> float:
    """Each weight takes one FFMA or FMUL, as does the scale of each block."""
    products = disassembly.count(sass, disassembly.PRODUCT)
    return len(sass) / (products * INT4_BLOCK / (INT4_BLOCK + 1))


def describe(loops: Sequence[MatrixLoop]) -> str:
    """Returns a Markdown table, and each loop's opcodes."""
    header = ["kernel", "instructions", "HMMA", "instructions an HMMA", "bytes a kFLOP"]
    rows = [
        [
            loop.name,
            str(len(loop.sass)),
            str(disassembly.count(loop.sass, disassembly.MATRIX)),
            f"{loop.instructions_an_hmma():.2f}",
            f"{1000 * loop.bytes_a_flop():.1f}",
        ]
        for loop in loops
    ]
    opcodes = [f"- {loop.name}: {disassembly.histogram(loop.sass)}" for loop in loops]
    return "\n".join([markdown_table(header, rows), "", *opcodes])


def misses_beside(ours: Sequence[MatrixLoop], peers: Sequence[MatrixLoop]) -> list[str]:
    """Holds each loop to the peer with the nearest traffic, since the tile decides both figures."""
    if not ours:
        return ["no loop has matrix instructions"]
    found = []
    for loop in ours:
        peer = min(peers, key=lambda peer: abs(peer.bytes_a_flop() - loop.bytes_a_flop()))
        times = loop.instructions_an_hmma() / peer.instructions_an_hmma()
        if times > MOST_TIMES_TRITON:
            found.append(f"{loop.name} has {times:.2f} times the instructions of {peer.name}")
        if loop.bytes_a_flop() > peer.bytes_a_flop():
            found.append(f"{loop.name} reads more bytes a FLOP than {peer.name}")
    return found


def compare(folder: Path) -> list[str]:
    """Prints the comparison with Triton and the int4 figures, and returns the misses."""
    peers = triton_loops(folder / "triton")
    misses = []
    for title, function, ours in [
        (f"GEMM of {SIDE} cubed", "gemm", gemm_loops(folder)),
        (f"Attention on {TOKENS} tokens", "attention", attention_loops(folder)),
    ]:
        theirs = [peer for peer in peers if peer.name.startswith(function)]
        print(f"## {title}, Anyshape's and then Triton's\n\n{describe([*ours, *theirs])}\n")
        misses += [f"{title}: {miss}" for miss in misses_beside(ours, theirs)]
    rows: list[list[str]] = []
    for has_zero_points in (False, True):
        for level in (0, 4):
            label = f"accuracy_level {level}" + (", zero points" if has_zero_points else "")
            sass = int4_loop(folder / f"int4-{len(rows)}", has_zero_points, level)
            cost = instructions_a_weight(sass)
            vectors = disassembly.loaded_bytes(sass).count(WORD_VECTOR_BYTES)
            rows.append([label, str(len(sass)), f"{cost:.2f}", str(vectors)])
            if cost > MOST_INSTRUCTIONS_A_WEIGHT:
                misses.append(f"int4 with {label} takes {cost:.2f} instructions a weight")
    header = ["MatMulNBits", "instructions", "instructions a weight", "loads of 16 bytes"]
    print(f"## One row by {SIDE} squared int4 weights\n\n{markdown_table(header, rows)}\n")
    return misses
