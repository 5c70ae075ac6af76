"""Measures how near matrix products come to the FMA peak, and decoding to memory's bandwidth.

`anyshape bench --profile` measures the peaks in the same process, as the best of many tries, so the
best run is the like comparison; the median is given beside it. A shared machine has slow spells of
several seconds, and its bandwidth varies. So each case is profiled once in each of a few
rounds, and a figure is the median of the rounds' ratios.
"""

import argparse
import itertools
import json
import re
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import anyshape
from bench.catalogue import MODELS
from bench.report import Setup, add_rounds, markdown_table, run_main

COMMAND = Path(anyshape.__file__).parent / "bin" / "anyshape"
# The inner and outer widths of the products in MiniLM and in BERT-base.
WIDTHS = ((384, 384), (384, 1536), (768, 768), (768, 3072))
ROWS = (1, 16, 64, 77, 128, 512)
# A chain of products holds this many weights, so that they come from memory as a model's do.
WEIGHTS = 20_000_000


@dataclass
class Sample:
    """One profile. Work is in operations and bytes, times in ms, peaks in billions a second."""

    operations: float
    bytes_read: float
    median_time: float
    best_time: float
    fma_peak: float
    memory_peak: float


def shares(samples: list[Sample], *, of_memory: bool) -> tuple[float, float]:
    """Returns the share of its own round's peak that the best run reaches, and the median run."""
    best, median = [], []
    for sample in samples:
        if of_memory:
            least_time = sample.bytes_read / sample.memory_peak / 1e6
        else:
            least_time = sample.operations / sample.fma_peak / 1e6
        best.append(least_time / sample.best_time)
        median.append(least_time / sample.median_time)
    return statistics.median(best), statistics.median(median)


def write_products(path: Path, narrow: int, wide: int) -> None:
    """Writes a chain of products that go from one width to the other and back."""
    random = np.random.default_rng(0)
    nodes, weights = [], []
    for layer in range(WEIGHTS // (narrow * wide) // 2 * 2):
        shape = (narrow, wide) if layer % 2 == 0 else (wide, narrow)
        matrix = random.normal(0, shape[0] ** -0.5, shape).astype(np.float32)
        weights.append(numpy_helper.from_array(matrix, f"w{layer}"))
        nodes.append(helper.make_node("MatMul", [f"x{layer}", f"w{layer}"], [f"x{layer + 1}"]))
    first, last = (
        helper.make_tensor_value_info(f"x{layer}", TensorProto.FLOAT, ["rows", narrow])
        for layer in (0, len(nodes))
    )
    graph = helper.make_graph(nodes, "products", [first], [last], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def _size_flags(dims: dict[str, int]) -> list[str]:
    return [word for name, size in dims.items() for word in ("--dim", f"{name}={size}")]


def inspect(model: Path, dims: dict[str, int]) -> Any:
    """The report on a model's Plan at these sizes."""
    return json.loads(
        subprocess.check_output([COMMAND, "inspect", model, "--json", *_size_flags(dims)])
    )


def measure(model: Path, dims: dict[str, int], threads: int) -> Sample:
    plan, sizes = inspect(model, dims), _size_flags(dims)
    text = subprocess.check_output(
        [COMMAND, "bench", str(model), "--profile", "--threads", str(threads), *sizes], text=True
    )
    found = re.search(
        r"median (\S+) ms, best (\S+) ms.*peaks: (\S+) GFLOP.*?, (\S+) GB/s", text, re.S
    )
    if found is None:
        raise RuntimeError(f"cannot read the profile:\n{text}")
    return Sample(plan["operations"], plan["bytes_read"], *map(float, found.groups()))


def memory_bandwidth(scratch: Path, threads: int) -> float:
    """In bytes a second, now. Any model's profile has it."""
    text = '<ir_version: 8, opset_import: ["": 17]> g (float[1] x) => (float[1] y) { y = Neg(x) }'
    onnx.save(onnx.parser.parse_model(text), scratch / "least.onnx")
    return 1e9 * measure(scratch / "least.onnx", {}, threads).memory_peak


def cell(best_and_median: tuple[float, float]) -> str:
    return "{:.0%} ({:.0%})".format(*best_and_median)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_rounds(parser, 3)
    arguments = parser.parse_args()

    products: dict[tuple[int, int, int], list[Sample]] = defaultdict(list)
    steps = []
    step_model = MODELS["distilgpt2-step"].require()
    step_dims = {"batch": 1, "length": 1, "past": 128, "total": 129}
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "products.onnx"
        modules = {widths: Path(folder) / "{}x{}.anyshape".format(*widths) for widths in WIDTHS}
        for widths, module in modules.items():
            write_products(source, *widths)
            anyshape.compile(source, module)
        for _ in range(arguments.rounds):
            for (widths, module), rows in itertools.product(modules.items(), ROWS):
                products[(*widths, rows)].append(measure(module, {"rows": rows}, arguments.threads))
            steps.append(measure(step_model, step_dims, arguments.threads))

    table = []
    for narrow, wide in WIDTHS:
        cells = [cell(shares(products[narrow, wide, rows], of_memory=rows == 1)) for rows in ROWS]
        table.append([f"{narrow}, {wide}", *cells])
    print(markdown_table(["widths \\ rows", *map(str, ROWS)], table))
    print("\nShare of the FMA peak, or for one row of memory's bandwidth: best run (median run).")
    print(f"A decoding step of distilgpt2: {cell(shares(steps, of_memory=True))} of the bandwidth.")
    print(Setup.detect(["anyshape"], arguments.threads))


if __name__ == "__main__":
    run_main(main)
