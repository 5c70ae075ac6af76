"""Operators of opsets 27 to 29 at open sizes, and at values that the node tests lack."""

import math

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_models import Input, assert_same, single, weights


def check_by_reference(model, names, sizes):
    evaluator = ReferenceEvaluator(model.bytes)
    model.check(names, sizes, lambda **feed: evaluator.run(None, feed)[0])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("name", "function"), [("Expm1", np.expm1), ("Log1p", np.log1p)])
def test_functions_are_accurate_near_zero(name, function, dtype):
    small = np.geomspace(1e-30, 0.99, 200)
    x = np.concatenate([small, -small, [0, 5, 80, np.inf, np.nan]]).astype(dtype)
    (y,) = single(name, Input("n", dtype), opset=29).session().run(None, {"a": x})
    np.testing.assert_allclose(y, function(x), rtol=8 * np.finfo(dtype).eps)


def test_gelu_keeps_its_digits_for_negative_inputs():
    x = np.concatenate([np.linspace(-6, 6, 999), [-50, 50, 1e-20, np.inf, np.nan]], dtype="f")
    wanted = [value * math.erfc(-value / 2**0.5) / 2 for value in x.tolist()]
    (y,) = single("Gelu", Input("n")).session().run(None, {"a": x})
    np.testing.assert_allclose(y, wanted, rtol=1e-4, atol=1e-23)
    np.testing.assert_allclose(y, wanted, rtol=2e-7, atol=3e-7)


def test_log_cum_sum_exp():
    model = single("LogCumSumExp", Input("3 n", low=-200, high=200), opset=29, axis=1)
    model.check("n", [0, 1, 2, 3, 64, 65, 1000], lambda a: np.logaddexp.accumulate(a, 1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("fmod", "function"), [(1, np.fmod), (0, np.mod)])
def test_a_remainder_of_floats_is_exact(fmod, function, dtype):
    generator, top = np.random.default_rng(0), np.finfo(dtype).maxexp - 2
    a, b = np.ldexp(generator.uniform(-1, 1, (2, 500)), generator.integers(-100, top, (2, 500)))
    feed = {"a": a.astype(dtype), "b": b.astype(dtype)}
    model = single("Mod", Input("n", dtype), Input("n", dtype), opset=28, fmod=fmod)
    np.testing.assert_array_equal(model.session().run(None, feed)[0], function(*feed.values()))


def test_gemm_with_a_batch():
    model = single("Gemm", Input("b 5 m"), weights(4, 5), weights(4), opset=29, transA=1, transB=1)
    check_by_reference(model, "b m", [(1, 1), (3, 17)])


def test_grouped_matmul():
    operands = Input("n 6"), weights(3, 6, 5), Input("n 2", np.int64, 0, 3)
    check_by_reference(single("GroupedMatMul", *operands, opset=29), "n", [1, 23])


def test_causal_conv_with_state():
    operands = Input("b 4 s"), weights(4, 1, 3), weights(4), Input("b 4 2")
    model = single("CausalConvWithState", *operands, outputs=2, opset=27, activation="silu")
    session, evaluator = model.session(), ReferenceEvaluator(model.bytes)
    for b, s in [(1, 1), (2, 19)]:
        feed = model.feed(b=b, s=s)
        for got, wanted in zip(session.run(None, feed), evaluator.run(None, feed), strict=True):
            assert_same(got, wanted)


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_scatter_takes_a_mean(dtype):
    data, updates = (Input(shape, dtype, -120, 120) for shape in ("4 w", "n w"))
    indices = Input("n w", np.int64, 0, 4)
    model = single("ScatterElements", data, indices, updates, opset=29, reduction="mean")
    check_by_reference(model, "n w", [(1, 1), (9, 5)])


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.int64])
@pytest.mark.parametrize("columns", ["1", "3", "4", "9", "n"])
def test_batched_products_of_other_types_with_few_columns(dtype, columns):
    model = single("MatMul", Input("b m 3", dtype, -9, 9), Input(f"b 3 {columns}", dtype, -9, 9))
    model.check("b m n", [(5, 2, 4), (2, 19, 21)], lambda a, b: a @ b)
