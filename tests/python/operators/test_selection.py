"""Operators whose results have sizes that come from data."""

import numpy as np
import pytest
from checked_session import CheckedSession
from onnx_models import Input, Model, assert_same, floats, ints, single


def test_non_zero_finds_none_some_or_all():
    session = single("NonZero", Input("l m n")).session()
    for shape in [(0, 2, 3), (1, 1, 1), (3, 5, 7), (2, 300, 101)]:
        for share in [0, 0.3, 1]:
            x = (np.random.default_rng(shape).random(shape) < share).astype(np.float32)
            assert_same(session.run(None, {"a": x})[0], np.array(np.nonzero(x)), f"{shape}")


@pytest.mark.parametrize("attributes", [{}, {"axis": -1}])
def test_compress(attributes):
    model = single("Compress", Input("m n"), Input("k", np.bool_), **attributes)
    sizes = [(2, 5, 0), (1, 1, 1), (3, 40, 33), (2, 3000, 3000), (2, 4, 20)]
    model.check("m n k", sizes)


@pytest.mark.parametrize("is_sorted", [0, 1])
def test_unique_elements(is_sorted):
    model = single("Unique", Input("m n", np.int64, -40, 40), sorted=is_sorted, outputs=4)
    model.check("m n", [(0, 3), (1, 1), (3, 11), (50, 61)])


@pytest.mark.parametrize("is_sorted", [0, 1])
def test_unique_slices(is_sorted):
    model = single("Unique", Input("l m n", np.int64), axis=1, sorted=is_sorted, outputs=4)
    model.check("l m n", [(1, 1, 1), (1, 9, 1), (2, 200, 2)])


@pytest.mark.parametrize(("centred", "threshold"), [(0, floats(0.5)), (1, None)])
def test_non_max_suppression(centred, threshold):
    boxes, scores = Input("b n 4", low=0.1), Input("b c n")
    limit = Input("1", np.int64, 0, 30)
    model = single(
        "NonMaxSuppression", boxes, scores, limit, floats(0.3), threshold, center_point_box=centred
    )
    sizes = [(1, 1, 0), (1, 1, 1), (0, 2, 3), (2, 3, 17), (1, 2, 1500)]
    model.check("b c n", sizes)


def test_non_max_suppression_stops_when_no_box_is_left():
    model = single(
        "NonMaxSuppression", Input("1 n 4"), Input("1 1 n"), ints(2**63 - 1), floats(0.1)
    )
    model.check("n", [2, 300])


def test_non_max_suppression_goes_on_until_it_has_enough():
    """The best 1,200 boxes are all the same, so only a third attempt finds the others."""
    boxes = np.float32(np.arange(1500).clip(1199)[None, :, None] * 2 + [0, 0, 1, 1])
    scores = -np.arange(1500, dtype=np.float32).reshape(1, 1, -1)
    scores = np.concatenate([scores, -scores], 1)
    model = single("NonMaxSuppression", Input("1 n 4"), Input("1 2 n"), ints(5), floats(0.5))
    model.check_feeds([{"a": boxes, "b": scores}])


def test_a_gather_by_a_range_reads_nothing_beyond_its_table():
    model = Model(
        "s = Shape(x) n = Squeeze(s, axes) r = Range(zero, n, one) g = Gather(x, r) y = Exp(g)",
        x=Input("n"),
        axes=ints(0),
        zero=np.array(0),
        one=np.array(1),
    )
    for mode in ("guard-pages", "worst-accuracy"):
        session = CheckedSession(model.bytes, mode)
        for n in (1, 5, 21):
            feed = model.feed(n=n)
            np.testing.assert_allclose(session.run(None, feed)[0], np.exp(feed["x"]), rtol=1e-5)
