"""Patterns that must become one kernel, and still be right at awkward sizes."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import anyshape


class Graph:
    def __init__(self, **inputs):
        self.inputs = inputs
        self.nodes, self.constants = [], []
        self.random = np.random.default_rng(0)

    def op(self, operator, *operands, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in operands]
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def constant(self, value):
        value = np.asarray(value)
        value = value.astype(np.float32) if value.dtype == np.float64 else value
        self.constants.append(numpy_helper.from_array(value, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def conv(self, x, outputs, inputs, side, **attributes):
        weights = self.random.normal(0, (inputs * side**2) ** -0.5, (outputs, inputs, side, side))
        bias = self.random.normal(0, 0.3, outputs)
        return self.op("Conv", x, weights, bias, pads=[side // 2] * 4, **attributes)

    def size(self, x, axis):
        return self.op("Gather", self.op("Shape", x), axis)

    def check(self, tmp_path, sizes):
        """Compares with ONNX Runtime at each of `sizes`, and gives the families of the kernels."""
        info = helper.make_tensor_value_info
        inputs = [info(name, TensorProto.FLOAT, shape) for name, shape in self.inputs.items()]
        output = info(self.nodes[-1].output[0], TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "pattern", inputs, [output], self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
        path = tmp_path / "pattern.onnx"
        path.write_bytes(model.SerializeToString())
        reference = onnxruntime.InferenceSession(path)
        for threads in (1, 5):
            session = anyshape.InferenceSession(path, threads=threads)
            for size in sizes:
                feed = {
                    name: self.random.normal(size=[size.get(d, d) for d in shape]).astype("f4")
                    for name, shape in self.inputs.items()
                }
                actual, expected = session.run(None, feed)[0], reference.run(None, feed)[0]
                np.testing.assert_allclose(
                    actual, expected, rtol=1e-3, atol=1e-4, err_msg=f"{size}"
                )
        command = Path(os.environ["ANYSHAPE_BUILD_DIR"]) / "bin" / "anyshape"
        report = json.loads(subprocess.check_output([command, "inspect", path, "--json"]))
        return [dispatch["family"] for dispatch in report["plan"]]


IMAGES = [
    {"n": n, "h": h, "w": w}
    for n, h, w in [(1, 1, 1), (2, 2, 7), (1, 37, 5), (3, 13, 29), (1, 64, 50)]
]


@pytest.mark.parametrize("side", [3, 5, 7])
@pytest.mark.parametrize(("stride", "families"), [(1, ["contraction", "strips"]), (2, ["strips"])])
def test_an_inverted_residual_runs_over_strips(tmp_path, side, stride, families):
    graph = Graph(x=["n", 10, "h", "w"])
    wide = graph.op("Relu", graph.conv("x", 44, 10, 1))
    filtered = graph.conv(wide, 44, 1, side, group=44, strides=[stride] * 2)
    graph.conv(graph.op("HardSwish", filtered), 19, 44, 1)
    assert graph.check(tmp_path, IMAGES) == families


@pytest.mark.parametrize("pool", ["MaxPool", "AveragePool"])
def test_a_pool_joins_the_convolution_after_it(tmp_path, pool):
    graph = Graph(x=["n", 10, "h", "w"])
    wide = graph.conv("x", 24, 10, 1)
    graph.conv(graph.op(pool, wide, kernel_shape=[3, 3], pads=[1] * 4), 7, 24, 1)
    assert graph.check(tmp_path, IMAGES)[-2:] == ["contraction", "strips"]


@pytest.mark.parametrize(("side", "stride"), [(1, 1), (3, 2)])
def test_a_norm_and_activation_join_the_convolution_after_them(tmp_path, side, stride):
    graph = Graph(x=["n", 20, "h", "w"])
    scale, shift, mean = graph.random.normal(size=(3, 20))
    normed = graph.op("BatchNormalization", "x", scale, shift, mean, np.abs(mean) + 1)
    graph.conv(graph.op("Relu", normed), 33, 20, side, strides=[stride] * 2)
    assert graph.check(tmp_path, IMAGES) == ["strips"]


def test_squeeze_and_excite_scales_inside_the_convolution_after_it(tmp_path):
    graph = Graph(x=["n", 10, "h", "w"])
    wide = graph.conv("x", 40, 10, 1)
    squeezed = graph.op("Relu", graph.conv(graph.op("GlobalAveragePool", wide), 8, 40, 1))
    scale = graph.op("Sigmoid", graph.conv(squeezed, 40, 8, 1))
    graph.conv(graph.op("Mul", wide, scale), 12, 40, 1)
    families = ["contraction", "stencil", "contraction", "contraction", "strips"]
    assert graph.check(tmp_path, IMAGES) == families


@pytest.mark.parametrize("masked", [-np.inf, float(np.finfo(np.float32).min)])
def test_causal_attention_with_grouped_heads_and_a_past_is_one_kernel(tmp_path, masked):
    graph = Graph(q=["b", 6, "n", 20], k=["b", 2, "t", 20], v=["b", 2, "t", 20])
    length, total = graph.size("q", 2), graph.size("k", 2)

    def repeated(x):
        wide = graph.op("Expand", graph.op("Unsqueeze", x, [2]), [1, 1, 3, 1, 1])
        return graph.op("Reshape", wide, [0, 6, -1, 20])

    keys = graph.op("Range", 0, total, 1)
    queries = graph.op("Add", graph.op("Range", 0, length, 1), graph.op("Sub", total, length))
    visible = graph.op("LessOrEqual", keys, graph.op("Unsqueeze", queries, [1]))
    scores = graph.op("MatMul", "q", graph.op("Transpose", repeated("k"), perm=[0, 1, 3, 2]))
    mask = graph.op("Where", visible, 0.0, masked)
    weights = graph.op("Softmax", graph.op("Add", graph.op("Div", scores, 4.5), mask))
    graph.op("MatMul", weights, repeated("v"))

    # In the last, the first rows see no key at all.
    sizes = [(1, 1, 1), (2, 1, 40), (1, 17, 17), (3, 29, 70), (1, 800, 803), (1, 20, 9)]
    families = graph.check(tmp_path, [{"b": b, "n": n, "t": t} for b, n, t in sizes])
    # A run takes one chain, or for a few queries the two dispatches of decode attention.
    assert families == ["map", "chain", "chain", "chain"]


@pytest.mark.parametrize(("group", "families"), [(64, []), (16, []), (5, ["map"])])
def test_a_grouped_convolution_keeps_its_channels_last(tmp_path, group, families):
    graph = Graph(x=["n", 10, "h", "w"])
    grouped = graph.conv(graph.conv("x", 4 * 20, 10, 1), 4 * group, 20, 3, group=4)
    graph.conv(graph.op("Relu", grouped), 600, 4 * group, 3, strides=[2, 2])
    assert graph.check(tmp_path, IMAGES[:4]) == ["contraction"] * 2 + families + ["contraction"]


@pytest.mark.parametrize("group", [4, 8])
@pytest.mark.parametrize("stride", [1, 2])
def test_groups_of_few_channels_read_a_padded_copy(tmp_path, group, stride):
    graph = Graph(x=["n", 10, "h", "w"])
    wide = graph.conv("x", 5 * group, 10, 1)
    graph.conv(wide, 5 * group, group, 3, group=5, strides=[stride] * 2)
    assert graph.check(tmp_path, IMAGES)[:3] == ["contraction", "map", "contraction"]


def test_gate_and_up_are_one_product(tmp_path):
    graph = Graph(x=["n", 30])
    gate, up = (graph.op("MatMul", "x", graph.random.normal(0, 0.2, (30, 50))) for _ in range(2))
    graph.op("Mul", graph.op("Sigmoid", gate), up)
    assert graph.check(tmp_path, [{"n": n} for n in (1, 7, 200)]) == ["contraction", "map"]


@pytest.mark.parametrize("channels", [130, 300, 900])
def test_a_long_sum_over_a_window_is_cut_into_pieces(tmp_path, channels):
    graph = Graph(x=["n", channels, "h", "w"])
    graph.conv("x", 150, channels, 3, strides=[2, 2])
    assert graph.check(tmp_path, IMAGES[:4]) == ["map", "contraction"]
