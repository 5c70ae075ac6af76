"""Operators whose sizes, bounds or axes arrive as data. One compilation serves every value."""

import itertools

import numpy as np
import pytest
from onnx_models import Input, Model, assert_same, ints, single

import anyshape

MOST, LEAST = 2**63 - 1, -(2**63)


def sizes(length):
    return Input(str(length), np.int64)


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def check(model, *cases):
    """Each case is the inputs in order."""
    model.check_feeds(dict(zip(model.inputs, case, strict=True)) for case in cases)


def refusal(model, *inputs):
    with pytest.raises(anyshape.Error) as caught:
        model.session().run(None, dict(zip(model.inputs, inputs, strict=True)))
    assert caught.value.code == "invalid_input"
    return str(caught.value)


def test_reshape_copies_and_infers_extents():
    model = Model(
        "t = Transpose(x) r = Reshape(t, shape) y = Neg(r)", x=Input("n m"), shape=sizes(3)
    )
    targets = [(2, 3, 4), (0, -1, 2), (-1, 1, 1), (0, 0, -1), (1, 24, 1)]
    check(model, *[(counting(4, 6), ints(*target)) for target in targets])
    check(model, (counting(4, 0), ints(0, 2, 2)), (counting(4, 0), ints(-1, 2, 2)))
    assert "24 elements into 25" in refusal(model, counting(4, 6), ints(5, 5, 1))
    assert "24 elements into 5" in refusal(model, counting(4, 6), ints(5, -1, 1))
    assert "-1 twice" in refusal(model, counting(4, 6), ints(-1, -1, 1))
    assert "a size of -2" in refusal(model, counting(4, 6), ints(-2, -12, 1))


def test_reshape_may_allow_zero():
    model = single("Reshape", Input("n m"), sizes(2), allowzero=1)
    check(model, (counting(3, 0), ints(0, 7)), (counting(3, 4), ints(-1, 2)))
    assert "beside a size of 0" in refusal(model, counting(3, 0), ints(0, -1))


def test_a_target_that_is_partly_known_keeps_its_constants():
    model = Model(
        "shape = Concat<axis = 0>(rows, rest) r = Reshape(x, shape) y = Squeeze(r)",
        x=Input("n"),
        rows=sizes(1),
        rest=ints(1, 3),
    )
    check(model, (counting(6), ints(2)), (counting(12), ints(-1)))


def test_slice_takes_any_bounds_steps_and_axes():
    session = single("Slice", Input("n 5"), *[sizes(1)] * 4).session()
    x = counting(4, 5)
    bounds = [LEAST, -4, -1, 0, 2, 5, MOST]
    for start, end, axis, step in itertools.product(bounds, bounds, [0, -1], [LEAST, -2, 1, 3]):
        feed = dict(zip("abcde", [x, *map(ints, (start, end, axis, step))], strict=True))
        # Unlike Python, ONNX starts at the first element when told to start before it.
        run = slice(max(start, -x.shape[axis]), end, step)
        assert_same(session.run(None, feed)[0], x[run] if axis == 0 else x[:, run], str(feed))
    with pytest.raises(anyshape.Error, match="step of 0"):
        session.run(None, feed | {"e": ints(0)})


def test_expand_tile_and_fill():
    model = Model(
        "e = Expand(x, shape) t = Tile(x, shape) c = ConstantOfShape(shape) y = Add(e, c)",
        "t y",
        x=Input("n 1"),
        shape=sizes(2),
    )
    check(model, (counting(3, 1), ints(1, 4)), (counting(1, 1), ints(2, 0)))
    assert "-1" in refusal(model, counting(3, 1), ints(3, -1))


def test_split():
    model = single("Split", Input("n 2"), sizes(3), outputs=3)
    check(model, (counting(5, 2), ints(1, 0, 4)), (counting(9, 2), ints(3, 3, 3)))
    assert "add up to 6, but the axis has size 5" in refusal(model, counting(5, 2), ints(2, 2, 2))


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pad(mode):
    session = single("Pad", Input("n m"), sizes(2), None, sizes(1), mode=mode).session()
    x = counting(3, 4)
    for pads, axis in [((0, 0), 0), ((2, 1), 0), ((7, 9), -1)]:
        (got,) = session.run(None, {"a": x, "b": ints(*pads), "d": ints(axis)})
        assert_same(got, np.pad(x, [pads, (0, 0)] if axis == 0 else [(0, 0), pads], mode))


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float32])
def test_range(dtype):
    model = single("Range", *[Input("", dtype)] * 3)
    cases = [(1, 9, 2), (5, -4, -3), (3, 3, 1), (4, 0, 1), (0.5, 3.25, 1.25)]
    check(model, *[[np.array(value).astype(dtype) for value in case] for case in cases])


def test_squeeze_and_unsqueeze_choose_their_axes():
    model = single("Unsqueeze", Input("n 3"), sizes(2))
    check(model, *[(counting(2, 3), ints(*axes)) for axes in [(0, 1), (3, 0), (-1, -3)]])
    assert "axis 3 twice" in refusal(model, counting(2, 3), ints(3, -1))
    model = single("Squeeze", Input("n 3 m"), sizes(1))
    check(model, (counting(1, 3, 2), ints(0)), (counting(2, 3, 1), ints(-1)))
    assert "axis 1 has size 3, not 1" in refusal(model, counting(1, 3, 1), ints(1))
    assert "axis 3 is outside a rank of 3" in refusal(model, counting(1, 3, 1), ints(3))
