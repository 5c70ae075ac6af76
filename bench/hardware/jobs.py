"""Compiles the bundle's modules, and works out what each must give.

Each function gives jobs as check/worker.py reads them, or for one that cannot be packed, why not.
"""

import importlib
import math
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import anyshape
import anyshape.backend
from bench.catalogue import MODELS, SUITES, TOLERANCE, Array, Dims, Feed, Row
from bench.hardware.check.compare import Record
from bench.hardware.seeded import PERIOD, chain, seeded_values, with_seeded_weights

# The rules for ONNX's node tests are those of the test suite.
sys.path.append(str(Path(__file__).resolve().parents[2] / "tests/python/operators"))
node_tests: Any = importlib.import_module("node_tests")

#: The CPU's benchmark, and batches that fill a GPU.
MODEL_ROWS = (*SUITES["all"], Row("bert", (8, 128)), Row("resnet50", (16, 224, 224)))
#: With the largest relative L2 error of each.
PRECISIONS = {"fp32": TOLERANCE, "fp16": 2e-2}
#: The values of ANYSHAPE_GPU_TILES, after the compiler's own choice.
TILES = ("", "1", "8", "64", "128", "split")
#: How many elements of a timed job's output are compared.
SAMPLES = 4096


@dataclass(frozen=True)
class Sweep:
    """A chain of equal layers, long enough to hide the time that starting a run takes."""

    layers: int
    weight: Dims
    inputs: tuple[Dims, ...]

    def label(self, shape: Dims) -> str:
        return f"{'matmul' if len(shape) == 2 else 'conv'} {'x'.join(map(str, shape))}"


SWEEPS = (
    Sweep(8, (384, 384), ((1, 384), (8, 384), (128, 384), (4096, 384))),
    Sweep(8, (64, 64, 3, 3), ((1, 64, 56, 56), (16, 64, 56, 56))),
    Sweep(8, (512, 512, 3, 3), ((1, 512, 7, 7), (16, 512, 7, 7))),
    Sweep(4, (3072, 3072), ((1, 3072), (8, 3072), (128, 3072), (1024, 3072))),
)


def _compile(
    model: Path | bytes, module: Path, targets: list[str], precision: str = "fp32", **options: Any
) -> None:
    """Only fp16 takes the targets with cooperative matrices."""
    taken = [name for name in targets if precision == "fp16" or "matrix" not in name]
    anyshape.compile(model, module, taken or ["spirv"], strip=True, precision=precision, **options)


def _tensor(name: str, array: Array, elements: Array) -> Record:
    kind = int(helper.np_dtype_to_tensor_dtype(array.dtype))
    record = {"name": name, "type": kind, "shape": array.shape, "width": array.itemsize}
    if array.itemsize == 1 and array.dtype.name not in ("bool", "int8", "uint8"):
        record["values"] = np.arange(256, dtype=np.uint8).view(array.dtype).astype(float).tolist()
    return record | {"data": elements.tobytes().hex()}


def _case_set(case: Any, feed: Feed, outputs: Feed) -> Record:
    def expected(name: str, array: Array) -> Record:
        rule = case.tolerances(array.dtype) if "float" in array.dtype.name else {}
        return _tensor(name, array, array) | ({"data": None} if case.atol is None else rule)

    return {
        "inputs": [_tensor(name, array, array) for name, array in feed.items()],
        "outputs": [expected(name, array) for name, array in outputs.items()],
    }


def read_case(folder: Path) -> Any:
    """From the layout of ONNX's backend tests, with the tolerances of `anyshape verify`."""
    model = onnx.load(folder / "model.onnx")

    def read(data: Path, kind: str, ports: Any) -> list[Array | None]:
        return [
            numpy_helper.to_array(onnx.load_tensor(data / f"{kind}_{position}.pb"))
            if port.type.HasField("tensor_type")
            else None
            for position, port in enumerate(ports)
        ]

    data_sets = [
        (read(data, "input", model.graph.input), read(data, "output", model.graph.output))
        for data in sorted(folder.glob("test_data_set_*"))
    ]
    return node_tests.Case(folder.name, model, data_sets, rtol=1e-3, atol=1e-5)


def case_job(case: Any, folder: Path, targets: list[str]) -> Record | str:
    """`case` is a `node_tests.Case`."""
    model = case.model
    graph = model.graph
    if not all(port.type.HasField("tensor_type") for port in (*graph.input, *graph.output)):
        return "cases that take or give sequences or optionals"

    def named(ports: Any, values: list[Array]) -> Feed:
        return {port.name: value for port, value in zip(ports, values, strict=True)}

    sets = [(named(graph.input, x), named(graph.output, y)) for x, y in case.data_sets]
    module = folder / f"{case.name}.anyshape"
    try:
        try:
            _compile(model.SerializeToString(), module, targets)
        except anyshape.Error:
            # It may have an operand that decides its structure.
            prepared = anyshape.backend.prepare(model, threads=1)
            feed = sets[0][0]
            prepared.run(feed)
            consts = {name: feed.pop(name) for name in prepared.specialised}
            _compile(model.SerializeToString(), module, targets, consts=consts)
            sets = sets[:1]
    except anyshape.Error as error:
        if error.code != "unsupported":
            raise RuntimeError(f"{case.name}: {error}") from None
        return "cases that the compiler refuses as unsupported"
    trials = [_case_set(case, feed, outputs) for feed, outputs in sets]
    return {"section": "cases", "row": case.name, "module": module.name, "sets": trials}


def _timed_sets(model: bytes, feeds: list[Feed]) -> list[Record]:
    """Float inputs are made periodic, and outputs are sampled, so that both stay small."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    oracle = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    sets = []
    for feed in feeds:
        inputs, outputs = [], []
        for name, array in feed.items():
            stored = array.ravel()[:PERIOD] if array.dtype.kind == "f" else array
            feed[name] = np.resize(stored, array.shape)
            inputs.append(_tensor(name, array, stored))
        for port, array in zip(oracle.get_outputs(), oracle.run(None, feed), strict=True):
            step = max(array.size // SAMPLES, 1)
            while math.gcd(step, array.size) > 1:  # So as to visit all of each axis.
                step += 1
            outputs.append(_tensor(port.name, array, array.ravel()[::step]) | {"step": step})
        sets.append({"inputs": inputs, "outputs": outputs})
    return sets


def model_jobs(rows: list[Row], folder: Path, targets: list[str]) -> Iterator[Record]:
    """`rows` are of one model."""
    entry = MODELS[rows[0].model]
    model = with_seeded_weights(onnx.load(entry.require()))
    sets = _timed_sets(model, [entry.inputs(row.dims) for row in rows])
    for precision, tolerance in PRECISIONS.items():
        module = folder / f"{entry.name}.{precision}.anyshape"
        _compile(model, module, targets, precision)
        for row, trial in zip(rows, sets, strict=True):
            yield {
                "section": "models",
                "row": row.label,
                "column": precision,
                "module": module.name,
                "sets": [trial],
                "tolerance": tolerance,
                "network": [row.model, row.dims],
            }


def sweep_jobs(
    sweep: Sweep, shapes: list[Dims], folder: Path, targets: list[str]
) -> Iterator[Record]:
    model = chain(sweep.layers, list(sweep.weight))
    sets = _timed_sets(model, [{"x": np.resize(seeded_values(99, 1.0), dims)} for dims in shapes])
    known = set()
    for precision, tiles in (*(("fp32", tiles) for tiles in TILES), ("fp16", "")):
        column = tiles or precision
        module = folder / f"chain-{'x'.join(map(str, sweep.weight))}-{column}.anyshape"
        with mock.patch.dict(os.environ, ANYSHAPE_GPU_TILES=tiles):
            _compile(model, module, targets, precision)
        if module.read_bytes() in known:  # The variant does not apply.
            module.unlink()
            continue
        known.add(module.read_bytes())
        for shape, trial in zip(shapes, sets, strict=True):
            yield {
                "section": "tiles",
                "row": sweep.label(shape),
                "column": column,
                "module": module.name,
                "sets": [trial],
                "tolerance": PRECISIONS[precision],
                "operations": 2 * sweep.layers * math.prod(shape) * math.prod(sweep.weight[1:]),
            }
