"""Models that make their own weights, so that a module of one takes little room."""

import math

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bench.catalogue import Array

#: Seeded values repeat after this many. It is a prime, so that a matrix's rows differ.
PERIOD = 2039
#: Smaller weights stay as they are. The compiler would fold them anyway.
LEAST_ELEMENTS = 16384


def seeded_values(seed: int, spread: float) -> Array:
    """One period. Its mean is exactly 0, since a long sum would add up any other."""
    values = np.random.default_rng(seed).standard_normal(PERIOD)
    return np.asarray(spread * (values - values.mean()), np.float32)


def add_seeded_weight(graph: onnx.GraphProto, name: str, shape: list[int], spread: float) -> None:
    """Defines `name` by repeating a period. That is constant work, done once on the device."""
    size = math.prod(shape)
    constants = {
        "period": seeded_values(len(graph.node), spread),
        "repeats": np.array([-(-size // PERIOD)]),
        "start": np.array([0]),
        "end": np.array([size]),
        "shape": np.array(shape),
    }
    graph.initializer.extend(
        numpy_helper.from_array(value, f"{name}/{key}") for key, value in constants.items()
    )
    steps = [
        ("Tile", ["period", "repeats"], f"{name}/repeated"),
        ("Slice", ["repeated", "start", "end"], f"{name}/flat"),
        ("Reshape", ["flat", "shape"], name),
    ]
    for position, (operator, inputs, output) in enumerate(steps):
        node = helper.make_node(operator, [f"{name}/{key}" for key in inputs], [output])
        graph.node.insert(position, node)


def with_seeded_weights(model: onnx.ModelProto) -> bytes:
    """Replaces each large float32 weight by seeded values of the same magnitude."""
    graph = model.graph
    for position in reversed(range(len(graph.initializer))):
        weight = graph.initializer[position]
        if weight.data_type != TensorProto.FLOAT or math.prod(weight.dims) < LEAST_ELEMENTS:
            continue
        sample = numpy_helper.to_array(weight).ravel()[::13]
        name, shape, spread = weight.name, list(weight.dims), float(np.sqrt(np.mean(sample**2)))
        del graph.initializer[position]
        add_seeded_weight(graph, name, shape, spread)
    return bytes(model.SerializeToString())


def chain(layers: int, weight_shape: list[int]) -> bytes:
    """Matrix products one after another, or padded convolutions for a weight of four axes."""
    width, is_matrix = weight_shape[0], len(weight_shape) == 2
    shape: list[int | str] = ["rows", width] if is_matrix else ["batch", width, "height", "width"]
    names = ["x", *(f"hidden{layer}" for layer in range(1, layers)), "y"]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in "xy")
    graph = helper.make_graph([], "chain", [x], [y])
    for layer in range(layers):
        inputs, outputs = [names[layer], f"weight{layer}"], [names[layer + 1]]
        add_seeded_weight(graph, inputs[1], weight_shape, math.prod(weight_shape[1:]) ** -0.5)
        graph.node.append(
            helper.make_node("MatMul", inputs, outputs)
            if is_matrix
            else helper.make_node(
                "Conv", inputs, outputs, pads=[n // 2 for n in weight_shape[2:]] * 2
            )
        )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    return bytes(model.SerializeToString())
