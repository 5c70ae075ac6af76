import numpy as np
import onnx
import pytest
from onnx import helper
from onnx_models import Input, floats, ints, single, weights

import anyshape
from anyshape import backend


def load(model):
    return onnx.load_from_string(model.bytes)


def test_inputs_come_as_a_list_a_mapping_or_the_only_array():
    prepared = backend.prepare(load(single("Add", Input("n"), floats(1))))
    for inputs in ([floats(1, 2)], {"a": floats(1, 2)}, floats(1, 2)):
        outputs = prepared.run(inputs)
        assert outputs[0].tolist() == outputs["y0"].tolist() == [2, 3]
    with pytest.raises(anyshape.Error, match="has 1 inputs, not 2"):
        prepared.run([floats(1), floats(2)])


def test_an_input_that_decides_a_rank_is_specialised_for_each_value():
    prepared = backend.prepare(load(single("Squeeze", Input("1 n 1"), Input("k", np.int64))))
    x = weights(1, 3, 1)
    for axes in ([0], [0, 2], [2], [0]):
        np.testing.assert_array_equal(prepared.run([x, ints(*axes)])[0], x.squeeze(tuple(axes)))
    assert prepared.specialised == ["b"]
    with pytest.raises(anyshape.Error, match="input 'b' is missing"):
        prepared.run({"a": x})


def test_a_node_runs_without_a_model():
    node = helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert backend.run_node(node, [floats(1, 5), np.float32(2)]).y.tolist() == [1, 2]


def test_it_says_what_it_supports():
    assert backend.supports_device("CPU")
    assert not backend.supports_device("ABACUS")
    assert backend.is_compatible(load(single("Relu", Input("n"))))
    assert not backend.is_compatible(load(single("ImageDecoder", Input("n", np.uint8))))
