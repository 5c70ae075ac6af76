"""What attention hides: masked keys, wholly masked rows, and the unwritten rows of a cache."""

import json

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_models import Input, assert_same, peer_session, single, weights

# One query and many go to different kernels on a GPU.
QUERIES = [1, 3, 37]
GARBAGE = [np.nan, np.inf, -np.inf]


def attention(*extra, dtype=np.float32, outputs=1, opset=25, **attributes):
    operands = Input("b 4 s 8", dtype), Input("b 2 t 8", dtype), Input("b 2 t 4", dtype), *extra
    return single("Attention", *operands, outputs=outputs, opset=opset, **attributes)


def assert_as_specified(model, session, feed):
    wanted = ReferenceEvaluator(onnx.load_from_string(model.bytes)).run(None, feed)
    for got, expected in zip(session.run(None, feed), wanted, strict=True):
        assert_same(got, expected)


def spoiled(cache, lengths, value):
    result = cache.copy()
    for sequence, length in enumerate(lengths):
        result[sequence, :, length:] = value
    return result


@pytest.mark.parametrize("mode", [1, 2, 3])
def test_the_cap_comes_before_the_mask(mode):
    model = attention(Input("s t"), outputs=4, is_causal=1, softcap=0.5, qk_matmul_output_mode=mode)
    assert_as_specified(model, model.session(), model.feed(b=2, s=5, t=7))


def test_the_first_mode_shows_the_scores_before_the_cap():
    model = attention(outputs=4, softcap=0.5, scale=1.0)
    feed = model.feed(b=2, s=5, t=7)
    assert_same(
        model.session().run(None, feed)[3], feed["a"] @ feed["b"].repeat(2, 1).swapaxes(2, 3)
    )


@pytest.mark.parametrize("dtype", [np.bool_, np.float32])
def test_a_wholly_masked_row_is_zero(dtype):
    model = attention(Input("b 1 s t", dtype), opset=23, is_causal=1, softcap=3.0)
    session = model.session()
    for queries in QUERIES:
        feed = model.feed(b=2, s=queries, t=queries + 70)
        feed["d"][0, :, :, :2] = feed["d"][1, :, -1] = False if dtype is np.bool_ else -np.inf
        assert_as_specified(model, session, feed)
        feed["a"][0, :, 0] = np.nan
        [y] = session.run(None, feed)
        assert not y[0, :, :2].any() and not y[1, :, -1].any()


def test_a_nan_that_is_not_masked_shows():
    model = attention(is_causal=1)
    session = model.session()
    for queries in QUERIES:
        feed = model.feed(b=1, s=queries, t=queries)
        feed["a"][0, :, -1, 0] = np.nan
        [y] = session.run(None, feed)
        assert np.isnan(y[0, :, -1]).all() and np.isfinite(y[0, :, :-1]).all()


@pytest.mark.parametrize(
    "attributes",
    [
        {"is_causal": 1},
        {"is_causal": 1, "left_window_size": 2},
        {"left_window_size": 3, "right_window_size": 1},
    ],
)
def test_queries_are_the_last_unpadded_tokens_and_a_mask_may_end_there(attributes):
    model = attention(Input("s m"), None, None, Input("b", np.int64), **attributes)
    session = model.session()
    for queries in QUERIES:
        feed = model.feed(b=3, s=queries, t=80, m=75) | {"g": np.int64([75, 2, 0])}
        assert_as_specified(model, session, feed)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_attention_ignores_what_padding_holds(dtype):
    model = attention(None, None, None, Input("b", np.int64), dtype=dtype)
    session, lengths = model.session(), np.int64([70, 3, 0])
    for queries in QUERIES:
        feed = model.feed(b=3, s=queries, t=80) | {"g": lengths}
        [wanted] = session.run(None, feed)
        assert np.isfinite(wanted).all()
        for value in GARBAGE:
            dirty = {name: spoiled(feed[name], lengths, value) for name in "bc"}
            np.testing.assert_array_equal(session.run(None, feed | dirty)[0], wanted)


def grouped(dtype, *extra, **attributes):
    new = Input("b s 64", dtype), *[Input("b s 32", dtype)] * 2
    cache = *[Input("b 2 p 16", dtype)] * 2, Input("b", np.int32), Input("", np.int32)
    operator = "com.microsoft.GroupQueryAttention"
    return single(
        operator, *new, *cache, *extra, outputs=3, num_heads=4, kv_num_heads=2, **attributes
    )


@pytest.mark.parametrize(
    ("dtype", "extra", "attributes"),
    [
        (np.float32, (), {}),
        (np.float16, (), {}),
        (np.float32, (None, None, None, None, weights(4)), {"softcap": 2.0}),
    ],
)
def test_group_query_attention_ignores_unwritten_rows(dtype, extra, attributes):
    model = grouped(dtype, *extra, **attributes)
    session = model.session()
    for tokens in QUERIES:
        pasts = np.int32([40, 2, 0])
        feed = model.feed(b=3, s=tokens, p=90)
        feed |= {"f": pasts + tokens - 1, "g": np.array(40 + tokens, np.int32)}
        wanted = session.run(None, feed)[0]
        if tokens == 1:
            assert_same(wanted, peer_session(model.bytes).run(None, feed)[0], atol=2e-3)
        for value in GARBAGE:
            dirty = {name: spoiled(feed[name], pasts, value) for name in "de"}
            np.testing.assert_array_equal(session.run(None, feed | dirty)[0], wanted)


@pytest.mark.parametrize("attributes", [{}, {"local_window_size": 2, "smooth_softmax": 1}])
def test_the_padding_of_a_first_prompt_reaches_no_token(attributes):
    model = grouped(np.float32, **attributes)
    feed = model.feed(b=2, s=9, p=12) | {"f": np.int32([8, 3]), "g": np.array(9, np.int32)}
    wanted = peer_session(model.bytes).run(None, feed)[0]
    feed["b"][1, 4:] = feed["c"][1, 4:] = np.nan
    got = model.session().run(None, feed)[0]
    assert_same(got[0], wanted[0])
    assert_same(got[1, :4], wanted[1, :4])
    assert np.isfinite(got).all()


@pytest.mark.parametrize("target", ["x86-64-v3", "spirv"])
def test_all_the_masks_share_one_kernel(target, command, tmp_path):
    extra = Input("s t"), None, None, Input("b", np.int64)
    path = tmp_path / "m.onnx"
    path.write_bytes(attention(*extra, is_causal=1, softcap=2.0).bytes)
    sizes = "--dim", "b=1", "--dim", "s=64", "--dim", "t=64"
    report = command("inspect", path, "--target", target, *sizes, "--json")
    assert json.loads(report.stdout)["dispatches"] == 1
