"""`precision="fast"` on a CPU, where x86-64 multiplies 16-bit integers or bfloat16."""

import platform

import numpy as np
import pytest
from onnx_models import Input, Model, single, weights

import anyshape

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it is float32 elsewhere")

ROUNDS_WINDOWS_TO_BFLOAT16 = "x86-64-v4-bf16" in anyshape.devices()[0].capabilities


def product(w, x):
    session = single("MatMul", Input(f"n {len(w)}"), w).session(device="cpu", precision="fast")
    with np.errstate(invalid="ignore"):
        return session.run(None, {"a": x})[0], np.float64(x) @ np.float64(w)


def row_errors(got, wanted):
    return np.linalg.norm(got - wanted, axis=1) / np.linalg.norm(wanted, axis=1)


@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 64, 64), (7, 301, 75), (50, 4096, 96)])
def test_the_error_grows_as_the_root_of_k(rows, depth, columns):
    errors = row_errors(*product(weights(depth, columns), weights(rows, depth)))
    assert errors.min() > 0.5e-5 * depth**0.5
    assert errors.max() < 2e-5 * depth**0.5


def test_no_sum_overflows_where_a_row_is_a_column():
    w = weights(999, 64)
    w[:, 0], w[:, 1], w[5, 1] = 1, 0, 1
    assert row_errors(*product(w, np.ascontiguousarray(w.T))).max() < 2e-3


def test_rows_keep_the_range_of_float32():
    x = weights(4, 128) * np.float32([[1e30], [1e-30], [1], [0]])
    got, wanted = product(weights(128, 64), x)
    assert row_errors(got[:3], wanted[:3]).max() < 3e-4
    assert not got[3].any()


def test_features_and_outputs_of_very_different_scales_keep_their_digits():
    features = np.float32(10) ** np.float32(np.arange(128) % 9 - 4)
    outputs = np.float32(10) ** np.float32(np.arange(64) % 7 - 3)
    w = weights(128, 64) / features[:, None] * outputs
    w[3] = 0
    got, wanted = product(w, weights(9, 128) * features)
    assert row_errors(got / outputs, wanted / outputs).max() < 5e-4


@pytest.mark.parametrize("odd", [1e6, np.inf, np.nan])
def test_an_odd_value_stays_in_its_row_or_column(odd):
    w, x = weights(128, 64), weights(5, 128)
    x[2, 7] = odd
    got, wanted = product(w, x)
    assert row_errors(np.delete(got, 2, 0), np.delete(wanted, 2, 0)).max() < 3e-4
    assert np.isfinite(got[2]).any() == np.isfinite(odd)

    w[9, 11] = odd
    got, wanted = product(w, weights(5, 128))
    assert row_errors(np.delete(got, 11, 1), np.delete(wanted, 11, 1)).max() < 3e-4
    assert np.isfinite(got[:, 11]).any() == np.isfinite(odd)


def test_layers_of_every_form_agree_with_float32():
    model = Model(
        """c = Conv<strides = [2, 1]>(x, filters, bias) r = Relu(c)
        t = Transpose<perm = [0, 2, 3, 1]>(r) l = LayerNormalization(t, bias)
        m = MatMul(l, w) f = Flatten<axis = 3>(m) y = Gemm<transB = 1>(w, f)""",
        x=Input("n 400 h 3"),
        filters=weights(96, 400, 1, 1),
        bias=weights(96),
        w=weights(96, 96),
    )
    exact, fast = (model.session(device="cpu", precision=each) for each in ("fp32", "fast"))
    for n, h in [(1, 1), (2, 9)]:
        feed = model.feed(n=n, h=h)
        error = row_errors(fast.run(None, feed)[0].T, exact.run(None, feed)[0].T).max()
        assert 1e-5 < error < 1e-3
    assert fast.run(None, model.feed(n=0, h=2))[0].shape == (96, 0)


@pytest.mark.parametrize("strides", [1, 2])
def test_an_odd_pixel_stays_in_the_windows_that_cover_it(strides):
    w = np.random.default_rng(0).normal(0, 0.04, (130, 65, 3, 3)).astype(np.float32)
    model = single("Conv", Input("n 65 h w"), w, pads=[1] * 4, strides=[strides] * 2)
    exact, fast = (model.session(device="cpu", precision=each) for each in ("fp32", "fast"))
    for odd in (1, 1e6, np.inf, np.nan):
        feed = model.feed(n=2, h=11, w=9)
        feed["a"][1, 7, 5, 5] = odd
        got, wanted = (
            np.moveaxis(s.run(None, feed)[0], 1, 3).reshape(-1, 130) for s in (fast, exact)
        )
        is_finite = np.isfinite(wanted).all(axis=1)
        np.testing.assert_array_equal(np.isfinite(got).any(axis=1), is_finite)
        error = row_errors(got[is_finite], wanted[is_finite]).max()
        assert 1e-5 < error < (6e-3 if ROUNDS_WINDOWS_TO_BFLOAT16 else 3e-3)


def test_narrow_layers_pass_their_results_on():
    model = Model(
        """a = Conv<strides = [2, 2], pads = [3, 3, 3, 3]>(x, stem) r = Relu(a)
        b = Conv<group = 17, pads = [1, 1, 1, 1]>(r, each) c = Conv(b, up) s = Relu(c)
        d = Conv<strides = [1, 2], pads = [1, 1, 1, 1]>(s, down) y = Concat<axis = 3>(d, r)""",
        x=Input("n 3 h w"),
        stem=weights(17, 3, 7, 7),
        each=weights(17, 1, 3, 3),
        up=weights(48, 17, 1, 1),
        down=weights(17, 48, 3, 3),
    )
    exact, fast = (model.session(device="cpu", precision=each) for each in ("fp32", "fast"))
    for n, h, w in [(1, 1, 1), (2, 13, 37)]:
        got, wanted = (
            s.run(None, model.feed(n=n, h=h, w=w))[0].reshape(n, -1) for s in (fast, exact)
        )
        assert row_errors(got, wanted).max() < 1e-2


@pytest.mark.parametrize("causal", [0, 1])
def test_attention_agrees_with_float32(causal):
    past = Input("b 2 p 64", low=-1, high=1)
    operands = Input("b 4 n 64"), Input("b 2 n 64"), Input("b 2 n 64"), None, past, past
    model = single("Attention", *operands, outputs=3, opset=23, is_causal=causal)
    exact, fast = (model.session(device="cpu", precision=each) for each in ("fp32", "fast"))
    for b, n, p in [(1, 1, 0), (1, 1, 300), (2, 45, 0), (1, 290, 33)]:
        got, wanted = (
            s.run(None, model.feed(b=b, n=n, p=p))[0].reshape(-1, 64) for s in (fast, exact)
        )
        assert row_errors(got, wanted).max() < 2e-2
