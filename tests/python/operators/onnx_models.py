"""Builds small models with symbolic dimensions, and compares Anyshape with ONNX Runtime on them.

ANYSHAPE_TEST_DEVICE chooses another device than the CPU.
"""

import os
import string
import zlib
from collections.abc import Iterable
from dataclasses import dataclass

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # For scripts, which have no conftest.py.

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import helper, numpy_helper

import anyshape


@dataclass
class Input:
    """A run-time input. `shape` is as "n 3 w": names and numbers."""

    shape: str
    dtype: type = np.float32
    low: float = -2
    high: float = 2

    def dimensions(self) -> list[int | str]:
        return [int(word) if word.isdigit() else word for word in self.shape.split()]


def ints(*values: int) -> np.ndarray:
    return np.array(values, np.int64)


def floats(*values: float) -> np.ndarray:
    return np.array(values, np.float32)


def weights(*shape: int, low: float = -1) -> np.ndarray:
    return np.random.default_rng(shape).uniform(low, 1, shape).astype(np.float32)


class Model:
    """`nodes` are in ONNX's text syntax or NodeProtos. Operands are Inputs or constant arrays."""

    def __init__(self, nodes, outputs: str = "y", opset: int = 21, **operands):
        if isinstance(nodes, str):
            nodes = onnx.parser.parse_graph(f"g () => () {{ {nodes} }}").node
        self.inputs = {name: o for name, o in operands.items() if isinstance(o, Input)}
        graph = helper.make_graph(
            nodes,
            "test",
            [
                helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(np.dtype(i.dtype)), i.dimensions()
                )
                for name, i in self.inputs.items()
            ],
            [onnx.ValueInfoProto(name=name) for name in outputs.split()],
            [
                numpy_helper.from_array(np.asarray(array), name)
                for name, array in operands.items()
                if name not in self.inputs
            ],
        )
        opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
        if any(node.domain == "ai.onnx.ml" for node in nodes):
            opsets.append(helper.make_opsetid("ai.onnx.ml", 3))
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        self.bytes = model.SerializeToString()

    def session(self, **options) -> anyshape.InferenceSession:
        options.setdefault("device", os.environ.get("ANYSHAPE_TEST_DEVICE", "cpu"))
        return anyshape.InferenceSession(self.bytes, **options)

    def feed(self, **sizes: int) -> dict[str, np.ndarray]:
        generator = np.random.default_rng(zlib.crc32(repr(sizes).encode()))
        feed = {}
        for name, spec in self.inputs.items():
            values = generator.uniform(
                spec.low, spec.high, [sizes.get(d, d) for d in spec.dimensions()]
            )
            if spec.dtype is np.bool_:
                values = np.greater(values, 0)
            feed[name] = np.asarray(values).astype(spec.dtype)
        return feed

    def check(self, names: str, sizes: Iterable, reference=None, *, fill=None, atol=1e-5) -> None:
        """Runs one session at each tuple of `sizes` for the dimensions in `names`.

        `reference` takes the inputs by name and gives the only output; ONNX Runtime by default.
        `fill` takes the sizes by name, and gives the inputs that must not be random.
        """
        session = self.session()
        peer = None if reference else peer_session(self.bytes)
        for values in sizes:
            point = dict(zip(names.split(), np.atleast_1d(values).tolist(), strict=True))
            feed = self.feed(**point) | (fill(**point) if fill else {})
            expected = peer.run(None, feed) if peer else [reference(**feed)]
            for got, wanted in zip(session.run(None, feed), expected, strict=True):
                assert_same(got, np.asarray(wanted), f"at {point}", atol)

    def check_feeds(self, feeds: Iterable[dict[str, np.ndarray]]) -> None:
        """Runs one session and ONNX Runtime on each of `feeds`."""
        session, peer = self.session(), peer_session(self.bytes)
        for feed in feeds:
            for got, wanted in zip(session.run(None, feed), peer.run(None, feed), strict=True):
                assert_same(got, wanted, f"for {feed}")


def single(operator: str, *operands, outputs: int = 1, opset: int = 21, **attributes) -> Model:
    """A model of one node, whose operands are named a, b, …. None leaves one out."""
    names = [
        "" if operand is None else string.ascii_lowercase[i] for i, operand in enumerate(operands)
    ]
    results = [f"y{i}" for i in range(outputs)]
    domain, _, kind = operator.rpartition(".")
    node = helper.make_node(kind, names, results, domain=domain, **attributes)
    given = {name: operand for name, operand in zip(names, operands, strict=True) if name}
    return Model([node], " ".join(results), opset, **given)


def assert_same(got: np.ndarray, wanted: np.ndarray, place: str = "", atol: float = 1e-5) -> None:
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), place
    if wanted.dtype.kind == "f":
        np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=atol, err_msg=place)
    else:
        np.testing.assert_array_equal(got, wanted, err_msg=place)


def peer_session(model: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options)
