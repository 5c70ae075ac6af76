"""Models for tests of the API and the commands, with what they should compute."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_random = np.random.default_rng(0)
FIRST = _random.standard_normal((24, 40), dtype=np.float32)
SECOND = _random.standard_normal((40, 5), dtype=np.float32)
TABLE = _random.standard_normal((10, 4), dtype=np.float32)


def tensor(name, shape, element=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, element, shape)


def model_of(nodes, inputs, outputs, **weights):
    initializers = [numpy_helper.from_array(value, name) for name, value in weights.items()]
    graph = helper.make_graph(nodes, "small", inputs, outputs, initializers)
    model = helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", 17)], producer_name="tests", ir_version=8
    )
    helper.set_model_props(model, {"purpose": "testing"})
    return model


def save(model, folder, **options):
    path = folder / "model.onnx"
    onnx.save(model, path, **options)
    return path


def perceptron(first=FIRST):
    nodes = [
        helper.make_node("MatMul", ["x", "first"], ["product"], name="/first"),
        helper.make_node("Relu", ["product"], ["hidden"], name="/relu"),
        helper.make_node("MatMul", ["hidden", "second"], ["y"], name="/second"),
    ]
    return model_of(
        nodes, [tensor("x", ["batch", 24])], [tensor("y", ["batch", 5])], first=first, second=SECOND
    )


def rows(count):
    return np.random.default_rng(count).standard_normal((count, 24), dtype=np.float32)


def assert_is_perceptron_of(x, y, first=FIRST):
    expected = np.maximum(x.astype(np.float64) @ first, 0) @ SECOND
    np.testing.assert_allclose(y, expected, rtol=1e-4, atol=1e-5 * np.abs(expected).max(initial=1))


def difference(a=("batch", 2), b=("batch", 2), element=TensorProto.FLOAT):
    """y = a - b."""
    return model_of(
        [helper.make_node("Sub", ["a", "b"], ["y"], name="/Sub")],
        [tensor("a", a, element), tensor("b", b, element)],
        [tensor("y", [None] * len(a), element)],
    )


def lookup():
    """The rows of TABLE, and their negation."""
    nodes = [
        helper.make_node("Gather", ["table", "ids"], ["rows"], name="/Gather"),
        helper.make_node("Neg", ["rows"], ["/out/negated"]),
    ]
    outputs = [tensor("rows", ["length", 4]), tensor("/out/negated", ["length", 4])]
    return model_of(nodes, [tensor("ids", ["length"], TensorProto.INT64)], outputs, table=TABLE)
