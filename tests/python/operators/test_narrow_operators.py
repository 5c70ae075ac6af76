"""Each operator that takes float16 gives what it does on float32, in the types that ONNX infers."""

import numpy as np
import onnx
import pytest
from node_tests import node_tests
from onnx import TensorProto

import anyshape


def narrowed(model):
    """`model` with float16 for its float inputs, or None if its operator does not allow that."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    inputs = [value.type.tensor_type for value in result.graph.input]
    floats = [tensor for tensor in inputs if tensor.elem_type == TensorProto.FLOAT]
    if not floats or not all(tensor.elem_type for tensor in inputs):
        return None
    for tensor in floats:
        tensor.elem_type = TensorProto.FLOAT16
    for value in result.graph.output:
        value.ClearField("type")
    try:
        result = onnx.shape_inference.infer_shapes(result, check_type=True, strict_mode=True)
    except onnx.shape_inference.InferenceError:
        return None
    return result if all(v.type.tensor_type.elem_type for v in result.graph.output) else None


def seeded(model):
    result = onnx.ModelProto()
    result.CopyFrom(model)
    node = result.graph.node[0]
    if node.op_type == "Bernoulli" and all(a.name != "seed" for a in node.attribute):
        node.attribute.append(onnx.helper.make_attribute("seed", 1.0))
    return result


def cases():
    """One node test for each operator and number of inputs and outputs."""
    seen = set()
    for case in node_tests().values():
        model = seeded(case.model) if case.exemption == "random" else case.model
        first, *others = model.graph.node
        key = first.op_type, len(first.input), len(first.output)
        if not others and key not in seen and (narrow := narrowed(model)):
            seen.add(key)
            yield case, model, narrow


def run(model, feed):
    """Inputs are constants, which the evaluator folds, so few cases need a kernel."""
    return anyshape.InferenceSession(model.SerializeToString(), consts=feed).run(None, {})


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_float16_is_float32_rounded_once():
    compared, failures = 0, []
    for case, model, narrow in cases():
        wide, half = {}, {}
        for value, x in zip(model.graph.input, case.data_sets[0][0], strict=True):
            half[value.name] = x.astype(np.float16) if x.dtype == np.float32 else x
            wide[value.name] = half[value.name].astype(x.dtype)
        try:
            expected = run(model, wide)
        except anyshape.Error as error:
            assert error.code == "unsupported", case.name
            continue
        try:
            for got, wanted, output in zip(
                run(narrow, half), expected, narrow.graph.output, strict=True
            ):
                dtype = onnx.helper.tensor_dtype_to_np_dtype(output.type.tensor_type.elem_type)
                assert got.dtype == dtype
                np.testing.assert_array_equal(got, wanted.astype(dtype))
            compared += 1
        except (anyshape.Error, AssertionError) as error:
            failures.append(f"{case.name}: {error}")
    assert not failures, "\n".join(failures)
    assert compared > 150
