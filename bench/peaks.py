"""Measures how near matrix products come to the FMA peak, and decoding to memory's bandwidth.

Each figure comes from one `anyshape bench --profile`, which measures the peaks in the same process
as the best of many tries. So the best run is the like comparison; the median is given beside it.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import anyshape
from bench.catalogue import MODELS
from bench.report import Setup, positive

COMMAND = Path(anyshape.__file__).parent / "bin" / "anyshape"
# The inner and outer widths of the products in MiniLM and in BERT-base.
WIDTHS = ((384, 384), (384, 1536), (768, 768), (768, 3072))
ROWS = (1, 4, 16, 64, 77, 128, 512)
# A chain of products holds this many weights, so that they come from memory as a model's do.
WEIGHTS = 20_000_000


@dataclass
class Shares:
    """Of the peaks, for the best run and the median one."""

    fma: tuple[float, float]
    memory: tuple[float, float]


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
    onnx.save(
        helper.make_model(helper.make_graph(nodes, "products", [first], [last], weights)), path
    )


def measure(model: Path, dims: dict[str, int], threads: int) -> Shares:
    sizes = [word for name, size in dims.items() for word in ("--dim", f"{name}={size}")]
    plan = json.loads(subprocess.check_output([COMMAND, "inspect", str(model), "--json", *sizes]))
    text = subprocess.check_output(
        [COMMAND, "bench", str(model), "--profile", "--threads", str(threads), *sizes], text=True
    )
    found = re.search(
        r"median (\S+) ms, best (\S+) ms.*peaks: (\S+) GFLOP.*?, (\S+) GB/s", text, re.S
    )
    if found is None:
        raise RuntimeError(f"cannot read the profile:\n{text}")
    median, best, fma, memory = map(float, found.groups())
    computing = plan["operations"] / fma / 1e6
    reading = plan["bytes_read"] / memory / 1e6
    return Shares((computing / best, computing / median), (reading / best, reading / median))


def cell(shares: tuple[float, float]) -> str:
    return f"{shares[0]:.0%} ({shares[1]:.0%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=positive, default=2)
    threads = parser.parse_args().threads

    print("| widths | " + " | ".join(f"{rows} rows" for rows in ROWS) + " |")
    print("|---|" + "--:|" * len(ROWS))
    with tempfile.TemporaryDirectory() as folder:
        source, module = Path(folder) / "products.onnx", Path(folder) / "products.anyshape"
        for narrow, wide in WIDTHS:
            write_products(source, narrow, wide)
            anyshape.compile(source, module)
            cells = []
            for rows in ROWS:
                shares = measure(module, {"rows": rows}, threads)
                cells.append(cell(shares.fma if rows >= 64 else max(shares.fma, shares.memory)))
            print(f"| {narrow}, {wide} | " + " | ".join(cells) + " |", flush=True)
    print("\nShare of the FMA peak: best run (median run). Under 64 rows, of the nearer peak.")

    dims = {"batch": 1, "length": 1, "past": 128, "total": 129}
    step = measure(MODELS["distilgpt2-step"].require(), dims, threads)
    print(f"A decoding step of distilgpt2 reads at {cell(step.memory)} of memory's bandwidth.")
    print(Setup.detect(["anyshape"], threads))


if __name__ == "__main__":
    main()
