"""Models for tests of the API and the commands, with what they should compute."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # For scripts, which have no conftest.py.

import numpy as np
import onnx
import onnxruntime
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


PIXELS = 3 * 12 * 12


def classifier():
    """x[batch, PIXELS] through convolutions, a pool, attention, a norm and a softmax."""
    random = np.random.default_rng(1)

    def weight(*shape):
        return (random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32)

    node = helper.make_node
    nodes = [
        node("Sin", ["x"], ["bounded"]),
        node("Reshape", ["bounded", "image_shape"], ["image"]),
        node("Conv", ["image", "narrow", "bias"], ["first"], pads=[1, 1, 1, 1]),
        node("Relu", ["first"], ["active"]),
        node("Conv", ["active", "wide"], ["second"], pads=[1, 1, 1, 1]),
        node("MaxPool", ["second"], ["pooled"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Reshape", ["pooled", "key_shape"], ["keys"]),
        node("Transpose", ["keys"], ["queries"], perm=[0, 2, 1]),
        node("MatMul", ["queries", "keys"], ["scores"]),
        node("Softmax", ["scores"], ["shares"]),
        node("MatMul", ["shares", "queries"], ["attended"]),
        node("LayerNormalization", ["attended", "scale", "bias"], ["normal"]),
        node("ReduceMean", ["normal"], ["mean"], axes=[1], keepdims=0),
        node("Gemm", ["mean", "classes"], ["logits"], transB=1),
        node("Softmax", ["logits"], ["y"]),
    ]
    return model_of(
        nodes,
        [tensor("x", ["batch", PIXELS])],
        [tensor("y", ["batch", 10])],
        image_shape=np.int64([0, 3, 12, 12]),
        key_shape=np.int64([0, 32, 36]),
        narrow=weight(32, 3, 3, 3),
        wide=weight(32, 32, 3, 3),
        bias=weight(32),
        scale=weight(32),
        classes=weight(10, 32),
    )


def assert_classifies(run, *counts):
    """`run` gives ONNX Runtime's answer for `classifier`."""
    reference = onnxruntime.InferenceSession(classifier().SerializeToString())
    for count in counts:
        x = np.random.default_rng(count).standard_normal((count, PIXELS), dtype=np.float32)
        np.testing.assert_allclose(run(x), *reference.run(None, {"x": x}), rtol=1e-3, atol=1e-5)


def parsed(text):
    return onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 18]>' + text)


def counter():
    """y = x + iterations, by a Loop that adds 1 each time. With FOR_EVER it has no end."""
    return parsed("""
        count (float[n] x, int64 iterations) => (float[n] y) {
            y = Loop(iterations, "", x) <
                body = iteration (int64 i, bool going, float[n] before) => (bool more, after) {
                    one = Constant<value = float {1}>()
                    after = Add(before, one)
                    more = Identity(going)
                }
            >
        }
    """)


FOR_EVER = np.int64(2**62)
