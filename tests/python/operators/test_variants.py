"""A session compiles for each value of an input that decides structure."""

import numpy as np
import pytest
from onnx_models import Input, Model, ints, single, weights

import anyshape

AXES = Input("k", np.int64)


def test_each_value_is_compiled_once_and_serves_every_size(cache, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(single("Squeeze", Input("1 n 1"), AXES).bytes)
    session = anyshape.InferenceSession(path)
    path.unlink()
    assert [(port.name, port.shape) for port in session.get_inputs()] == [
        ("a", [1, "n", 1]),
        ("b", ["k"]),
    ]
    assert [port.name for port in session.get_outputs()] == ["y0"]

    def check(n, axes):
        x = weights(1, n, 1)
        (y,) = session.run(None, {"a": x, "b": axes})
        np.testing.assert_array_equal(y, x.squeeze(tuple(np.asarray(axes))), strict=True)

    check(3, [0])
    check(3, ints(0, 2))
    entries = {entry: entry.stat().st_ino for entry in cache.rglob("*")}
    check(5, anyshape.Tensor(ints(0)))
    session.release_memory()
    check(7, [0, 2])
    assert entries == {entry: entry.stat().st_ino for entry in cache.rglob("*")}


def test_one_such_input_may_hide_another():
    model = Model(
        "wide = Unsqueeze(x, more) y = Squeeze(wide, fewer)",
        x=Input("n 1"),
        more=AXES,
        fewer=Input("j", np.int64),
    )
    model.check_feeds(
        {"x": weights(n, 1), "more": ints(*more), "fewer": ints(*fewer)}
        for n in (2, 3)
        for more in ([0], [0, 1], [1, 0], [0, 3], [0, -1])
        for fewer in ([0], [0, -1])
    )


def test_a_bad_value_is_a_bad_input():
    session = single("Squeeze", Input("1 n 1"), AXES).session()
    for message, feed in {
        r"with 'b' = \[3\]: .*axis 3": {"b": [3]},
        "input 'b' is int64, but": {"b": np.float32([0])},
        "input 'b' is missing": {},
    }.items():
        with pytest.raises(anyshape.Error, match=message) as caught:
            session.run(None, {"a": weights(1, 2, 1), **feed})
        assert caught.value.code == "invalid_input"


def test_data_is_never_compiled_in():
    nodes = "at = NonZero(x) sizes = ReduceMax<keepdims = 0>(at, zero) y = ConstantOfShape(sizes)"
    refused = pytest.raises(anyshape.Error, match="the length of its shape must be known")
    with refused as caught:
        Model(nodes, x=Input("n m"), zero=ints(0)).session()
    assert caught.value.code == "unsupported"
    session = Model(nodes, x=Input("n"), zero=ints(0)).session()
    with refused:
        session.run(None, {"x": np.zeros(65, np.float32)})
