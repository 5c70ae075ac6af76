"""A seeded transformer of any depth, for measuring how compile time grows with a graph."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bench.catalogue import Array, Feed

# Narrow, so that the time goes to the graph and not to copying weights.
WIDTH, HEADS = 128, 4


class _Builder:
    """Collects nodes and weights. Methods take and return the names of values."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self._random = np.random.default_rng(0)

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def constant(self, value: Array) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(value, name))
        return name

    def weight(self, *shape: int, mean: float = 0.0, spread: float = 0.1) -> str:
        return self.constant(self._random.normal(mean, spread, shape).astype(np.float32))

    def linear(self, x: str, inputs: int, outputs: int) -> str:
        product = self.node("MatMul", x, self.weight(inputs, outputs, spread=inputs**-0.5))
        return self.node("Add", product, self.weight(outputs))

    def add_and_norm(self, x: str, residual: str) -> str:
        scale, bias = self.weight(WIDTH, mean=1.0), self.weight(WIDTH)
        return self.node("LayerNormalization", self.node("Add", x, residual), scale, bias)

    def reshape_tokens(self, x: str, *tail: int) -> str:
        """Keeps batch and length by way of a shape subgraph, as exporters do."""
        leading = self.node("Shape", x, end=2)
        target = self.node("Concat", leading, self.constant(np.array(tail, np.int64)), axis=0)
        return self.node("Reshape", x, target)

    def heads(self, x: str, order: list[int]) -> str:
        split = self.reshape_tokens(self.linear(x, WIDTH, WIDTH), HEADS, WIDTH // HEADS)
        return self.node("Transpose", split, perm=order)

    def attention(self, x: str) -> str:
        scores = self.node("MatMul", self.heads(x, [0, 2, 1, 3]), self.heads(x, [0, 2, 3, 1]))
        scale = self.constant(np.array((WIDTH // HEADS) ** -0.5, np.float32))
        weights = self.node("Softmax", self.node("Mul", scores, scale))
        mixed = self.node("MatMul", weights, self.heads(x, [0, 2, 1, 3]))
        merged = self.reshape_tokens(self.node("Transpose", mixed, perm=[0, 2, 1, 3]), WIDTH)
        return self.linear(merged, WIDTH, WIDTH)

    def feed_forward(self, x: str) -> str:
        hidden = self.node("Gelu", self.linear(x, WIDTH, 4 * WIDTH))
        return self.linear(hidden, 4 * WIDTH, WIDTH)


def write_transformer(path: Path, depth: int) -> Feed:
    """Writes an encoder of `depth` layers with symbolic batch and length; returns an input."""
    builder = _Builder()
    x = "tokens"
    for _ in range(depth):
        x = builder.add_and_norm(builder.attention(x), x)
        x = builder.add_and_norm(builder.feed_forward(x), x)
    source, result = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", "length", WIDTH])
        for name in ("tokens", x)
    )
    graph = helper.make_graph(builder.nodes, "transformer", [source], [result], builder.constants)
    opsets = [helper.make_opsetid("", 20)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)
    return {"tokens": np.random.default_rng(0).standard_normal((1, 8, WIDTH), np.float32)}
