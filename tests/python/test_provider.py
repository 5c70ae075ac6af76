"""Stock ONNX Runtime with Anyshape as its plug-in."""

import gc
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest
import small_models as small
from onnx import TensorProto, helper, numpy_helper
from programs import output_of

import anyshape

NAME = "AnyshapeExecutionProvider"
CPU = "CPUExecutionProvider"


@pytest.fixture(scope="module", autouse=True)
def registered():
    ort.register_execution_provider_library("anyshape", anyshape.provider_library())
    yield
    gc.collect()  # ONNX Runtime wants its sessions gone first, and they cannot outlive a fork.
    ort.unregister_execution_provider_library("anyshape")


def session_of(model, options=None, **settings):
    options = options or ort.SessionOptions()
    devices = [device for device in ort.get_ep_devices() if device.ep_name == NAME]
    options.add_provider_for_devices(devices, settings)
    return ort.InferenceSession(model, options, enable_fallback=False)


def providers_that_run(model, feed, folder):
    """Of each node, in turn. The outputs must be those of ONNX Runtime alone."""
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(folder / "profile")
    session = session_of(model.SerializeToString(), options)
    expected = ort.InferenceSession(model.SerializeToString(), providers=[CPU]).run(None, feed)
    for ours, theirs in zip(session.run(None, feed), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4, strict=True)
    events = json.loads(Path(session.end_profiling()).read_text())
    return [event["args"]["provider"] for event in events if "provider" in event["args"]]


def test_one_compilation_serves_every_shape_and_the_next_session(tmp_path, cache):
    model = small.save(small.classifier(), tmp_path)
    session = session_of(model)
    (entry,) = cache.glob("*.anyshape")
    written = entry.stat().st_ino
    model.unlink()
    small.assert_classifies(lambda x: session.run(None, {"x": x})[0], 1, 7, 2)
    session_of(small.save(small.classifier(), tmp_path))
    assert [path.stat().st_ino for path in cache.glob("*.anyshape")] == [written]


def test_other_weights_are_another_entry(tmp_path):
    for first in (small.FIRST, small.FIRST * 2):
        session = session_of(small.save(small.perceptron(first), tmp_path))
        (y,) = session.run(None, {"x": small.rows(3)})
        small.assert_is_perceptron_of(small.rows(3), y, first)


def test_a_model_from_memory_stays_off_the_disk(tmp_path, cache):
    assert providers_that_run(small.perceptron(), {"x": small.rows(5)}, tmp_path) == [NAME]
    assert not list(cache.glob("*"))


def around(middle, **weights):
    """`middle` makes b of a. A path also goes around it."""
    nodes = [
        helper.make_node("MatMul", ["x", "first"], ["a"]),
        middle,
        helper.make_node("Add", ["a", "b"], ["c"]),
        helper.make_node("Tanh", ["c"], ["y"]),
    ]
    ports = [small.tensor("x", ["batch", 24])], [small.tensor("y", None)]
    model = small.model_of(nodes, *ports, first=small.FIRST / 8, **weights)
    model.opset_import.extend(helper.make_opsetid(name, 1) for name in ("com.microsoft", "ours"))
    return model


def test_a_custom_operator_splits_a_model_in_three(build_dir, tmp_path, capfd):
    model = around(helper.make_node("Double", ["a"], ["b"], domain="ours"))
    options = ort.SessionOptions()
    options.log_severity_level = 2
    options.register_custom_ops_library(str(build_dir / "tests/c/libcustom_operator.so"))
    session = session_of(small.save(model, tmp_path), options)
    assert "runs 3 of 4 nodes, in 2 parts: ours.Double is not supported" in capfd.readouterr().err
    for x in map(small.rows, (4, 1, 9)):
        (y,) = session.run(None, {"x": x})
        np.testing.assert_allclose(y, np.tanh(3 * (x @ small.FIRST) / 8), atol=1e-5)


def test_a_node_that_import_refuses_is_left_alone(tmp_path):
    model = small.parsed("""
        reduce (float[1, 1, 1, 1, 1, 1, 1, n, 3] x, int64[1] axes) => (float[a,b,c,d,e,f,g,h,i] y) {
            powers = Exp(x)
            sums = ReduceSum(powers, axes)
            y = Tanh(sums)
        }""")
    feed = {"x": np.float32([-1, -2, -3]).reshape(*[1] * 8, 3), "axes": np.int64([8])}
    assert providers_that_run(model, feed, tmp_path) == [NAME, CPU, NAME]


def test_a_loop_goes_with_its_body(tmp_path):
    model = small.parsed("""halve (float[n] x, int64 count) => (float[n] y) {
        y = Loop <body = step (int64 i, bool go, float[n] a) => (bool on, float[n] b) {
            on = Identity(go)
            half = Constant <value = float {0.5}> ()
            c = Mul(a, half)
            b = Add(c, x)
        }> (count, "", x)
    }""")
    feed = {"x": np.float32([1, 2, 3]), "count": np.array(4)}
    assert providers_that_run(model, feed, tmp_path) == [NAME]


def test_strings_stay_with_onnxruntime(tmp_path):
    nodes = [
        helper.make_node("Cast", ["text"], ["x"], to=TensorProto.FLOAT),
        helper.make_node("Exp", ["x"], ["y"]),
    ]
    ports = [small.tensor("text", ["n"], TensorProto.STRING)], [small.tensor("y", ["n"])]
    feed = {"text": np.array(["1.5", "-2"], dtype=object)}
    assert providers_that_run(small.model_of(nodes, *ports), feed, tmp_path) == [CPU, NAME]


def test_an_initializer_can_be_overridden(tmp_path):
    model = small.difference()
    model.graph.input[1].CopyFrom(small.tensor("b", [1, 2]))
    model.graph.initializer.append(numpy_helper.from_array(np.float32([[1, 2]]), "b"))
    feed = {"a": np.float32([[5, 5]])}
    for given in (feed, feed | {"b": np.float32([[3, 4]])}):
        assert providers_that_run(model, given, tmp_path) == [NAME]


def test_a_bad_index_is_an_error_and_threads_go_on():
    session = session_of(small.lookup().SerializeToString())
    name = session.get_inputs()[0].name
    with pytest.raises(Exception, match=r"Anyshape: node .*Gather"):
        session.run(None, {name: np.int64([10])})
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(lambda i: session.run(None, {name: np.int64([i])})[0], range(10)))
    np.testing.assert_array_equal(np.concatenate(rows), small.TABLE)


def test_options_reach_anyshape():
    model = small.perceptron().SerializeToString()
    session = session_of(model, device="vulkan", threads="1", fast_math="false")
    small.assert_is_perceptron_of(small.rows(3), session.run(None, {"x": small.rows(3)})[0])
    for settings, message in [
        ({"device": "abacus"}, "abacus"),
        ({"thread": "2"}, "there is no option 'thread'"),
        ({"threads": "two"}, "takes a number"),
        ({"precision": "fp7"}, "fp7"),
    ]:
        with pytest.raises(Exception, match=message):
            session_of(model, **settings)


def test_a_c_program_uses_the_installed_plug_in(build_dir, tmp_path, cache):
    output_of("cmake", "--install", build_dir, "--prefix", tmp_path / "prefix")
    (plug_in,) = tmp_path.glob("prefix/**/libanyshape_provider.so")
    assert "onnxruntime" not in output_of("ldd", plug_in)
    (library,) = Path(ort.__file__).parent.glob("capi/libonnxruntime.so.*")
    nodes = [helper.make_node("Gather", ["table", "ids"], ["y"])]
    ports = [small.tensor("ids", ["b", "t"], TensorProto.INT64)], [small.tensor("y", None)]
    model = small.save(small.model_of(nodes, *ports, table=small.TABLE), tmp_path)
    program = build_dir / "tests/c/through_onnxruntime"
    text = output_of(program, library, plug_in, model, 2, "y", 1, 3, 4, 9, "--", "ids")
    assert [np.float32(line.split()[1]) for line in text.splitlines()] == [small.TABLE[1, 0]] * 2
    assert len(list(cache.glob("*.anyshape"))) == 1
