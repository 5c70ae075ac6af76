"""A name that an exporter gave to sizes that may differ."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import small_models as small
from capped import capped
from onnx import helper
from small_models import model_of, tensor

import anyshape

node = helper.make_node
CONTRADICTION = "input 'keys' has length = 3, but 'queries' has length = 2"


def scores():
    """Its lengths may differ, and its widths may not."""
    nodes = [node("Gemm", ["queries", "keys"], ["y"], name="/Gemm", transB=1)]
    inputs = [tensor(name, ["length", "width"]) for name in ("queries", "keys")]
    return model_of(nodes, inputs, [tensor("y", ["length", "length"])])


def feed_of(queries, keys):
    return {"queries": small.rows(queries), "keys": small.rows(keys)}


def assert_scores(session, queries, keys):
    feed = feed_of(queries, keys)
    (y,) = session.run(None, feed)
    np.testing.assert_allclose(y, feed["queries"] @ feed["keys"].T, atol=1e-4)


def refusal(session, feed):
    with pytest.raises(anyshape.Error) as caught:
        session.run(None, feed)
    assert caught.value.code == "invalid_input"
    return str(caught.value)


def programs(cache):
    return len(list(cache.glob("*.anyshape")))


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_a_run_that_contradicts_a_name_compiles_once_more(cache, device, tmp_path):
    session = anyshape.InferenceSession(small.save(scores(), tmp_path), device=device)
    assert_scores(session, 2, 2)
    assert programs(cache) == 1
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda keys: assert_scores(session, 2, keys), range(9)))
    session.release_memory()
    assert_scores(session, 7, 1)
    assert programs(cache) == 2
    assert session.get_inputs()[1].shape == ["length", "width"]


def test_the_second_program_comes_from_the_cache_too(tmp_path):
    path = small.save(scores(), tmp_path)
    first = anyshape.InferenceSession(path)
    assert refusal(anyshape.InferenceSession(path, allow_compile=False), feed_of(2, 3)) == (
        CONTRADICTION
    )
    assert_scores(first, 2, 3)
    assert_scores(anyshape.InferenceSession(path, allow_compile=False), 2, 3)


def test_a_mistake_keeps_its_message_and_compiles_nothing(cache, tmp_path):
    session = anyshape.InferenceSession(small.save(scores(), tmp_path))
    for width in range(1, 20):
        feed = {"queries": small.rows(2), "keys": small.rows(2)[:, :width]}
        message = f"input 'keys' has width = {width}, but 'queries' has width = 24"
        assert refusal(session, feed) == message
    assert programs(cache) == 1


def test_an_operator_that_refuses_is_named_as_well(cache, tmp_path):
    session = anyshape.InferenceSession(small.save(small.difference(), tmp_path))
    a, b = np.ones((2, 2), np.float32), np.ones((3, 2), np.float32)
    message = refusal(session, {"a": a, "b": b})
    assert message.startswith("input 'b' has batch = 3, but 'a' has batch = 2 (")
    assert "node '/Sub' (Sub)" in message
    assert programs(cache) == 1
    assert session.run(None, {"a": a[:1], "b": b})[0].shape == (3, 2)


def test_names_come_apart_one_after_another(cache, tmp_path):
    model = small.difference(["rows", "columns"], ["rows", "columns"])
    session = anyshape.InferenceSession(small.save(model, tmp_path))
    a = small.rows(3)
    for b in (a[:1], a[:, :1], a[:1], a[:1, :1], a):
        np.testing.assert_array_equal(session.run(None, {"a": a, "b": b})[0], a - b)
    assert programs(cache) == 3


def test_sizes_that_cannot_be_equal_are_apart_from_the_start():
    nodes = [
        node("Concat", ["past", "new"], ["all"], axis=0),
        node("MatMul", ["all", "mask"], ["y"]),
    ]
    inputs = [tensor("past", ["length"]), tensor("new", [1]), tensor("mask", ["length"])]
    model = model_of(nodes, inputs, [tensor("y", [])])
    feed = {"past": [1, 2], "new": [3], "mask": [1, 0, 1]}
    assert anyshape.InferenceSession(model.SerializeToString()).run(None, feed) == [4]


def test_a_module_needs_its_graph(tmp_path):
    module = tmp_path / "model.anyshape"
    anyshape.compile(scores().SerializeToString(), module, targets=["cpu"])
    assert_scores(anyshape.InferenceSession(module), 2, 3)
    anyshape.compile(scores().SerializeToString(), module, targets=["cpu"], strip=True)
    assert refusal(anyshape.InferenceSession(module), feed_of(2, 3)) == CONTRADICTION


@capped()
def test_a_file_that_is_overwritten_still_serves(tmp_path):
    path = small.save(scores(), tmp_path)
    session = anyshape.InferenceSession(path)
    path.write_bytes(b"")
    assert_scores(session, 2, 3)


def test_a_file_that_is_replaced_still_serves(tmp_path):
    path = small.save(scores(), tmp_path)
    session = anyshape.InferenceSession(path)
    (tmp_path / "new").write_bytes(small.perceptron().SerializeToString())
    (tmp_path / "new").rename(path)
    assert_scores(session, 2, 3)


def test_the_commands_do_the_same(tmp_path, command):
    path, feed, flags = small.save(scores(), tmp_path), feed_of(2, 3), []
    for name, array in feed.items():
        np.save(tmp_path / name, array)
        flags += ["--input", f"{name}={tmp_path / name}.npy"]
    command("run", path, *flags, "--output-dir", tmp_path)
    expected = feed["queries"] @ feed["keys"].T
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), expected, atol=1e-4)
    assert "agree" in command("verify", path, *flags).stdout
    assert "latency" in command("bench", path, *flags).stdout
