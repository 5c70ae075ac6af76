"""`precision="fp16"` rounds the operands of products, and nothing else."""

import os

import numpy as np
import pytest
from onnx_models import Input, Model, weights

import anyshape

WEIGHTS = weights(160, 136)
PRODUCT = Model(
    "p = MatMul(x, w) y = Add(p, b)", x=Input("n 160"), w=WEIGHTS, b=WEIGHTS[0] * np.float32(1e-3)
)


def rounded(array):
    return array.astype(np.float16).astype(np.float64)


def assert_is_product(session, precision):
    feed = PRODUCT.feed(n=9)
    operand = rounded if precision == "fp16" else np.float64
    (y,) = session.run(None, feed)
    assert y.dtype == np.float32
    # Rounding the operands moves the result by about 2e-3.
    np.testing.assert_allclose(
        y, operand(feed["x"]) @ operand(WEIGHTS) + 1e-3 * WEIGHTS[0], rtol=0, atol=5e-5
    )


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_operands_are_rounded_and_the_cache_keeps_precisions_apart(device, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(PRODUCT.bytes)
    for precision in ["fp32", "fp16", "fp32"]:
        session = anyshape.InferenceSession(path, precision=precision, device=device)
        assert_is_product(session, precision)


def test_sums_and_other_operators_stay_float32():
    model = Model(
        "p = MatMul(x, w) q = Mul(p, p) y = ReduceSumSquare<keepdims = 0>(q)",
        x=Input("n 64"),
        w=np.full((64, 8), 256, np.float32),
    )
    (y,) = model.session(precision="fp16").run(None, {"x": np.full((1, 64), 256, np.float32)})
    assert y == 8 * 2.0**88


def test_a_convolution_is_rounded_and_a_depthwise_one_is_not():
    w = weights(24, 8, 1, 1)
    model = Model(
        "y = Conv(x, w) z = Conv<group = 8>(x, d)",
        "y z",
        x=Input("1 8 h w2"),
        w=w,
        d=np.ones((8, 1, 1, 2), np.float32),
    )
    feed = model.feed(h=5, w2=7)
    y, z = model.session(precision="fp16").run(None, feed)
    x = feed["x"]
    expected = np.einsum("nchw,oc->nohw", rounded(x), rounded(w[..., 0, 0]))
    np.testing.assert_allclose(y, expected, rtol=0, atol=1e-5)
    np.testing.assert_array_equal(z, x[..., 1:] + x[..., :-1])


def test_a_large_table_is_rounded():
    model = Model("y = Gather(table, i)", table=WEIGHTS, i=Input("n", np.int64, 0, 160))
    feed = model.feed(n=7)
    (y,) = model.session(precision="fp16").run(None, feed)
    np.testing.assert_array_equal(y, rounded(WEIGHTS[feed["i"]]))


def test_quantised_weights_are_left_alone():
    model = Model(
        "w = DequantizeLinear(codes, scale) y = MatMul(x, w)",
        x=Input("n 160"),
        codes=(WEIGHTS * 100).astype(np.int8),
        scale=np.float32(0.013),
    )
    feed = model.feed(n=3)
    np.testing.assert_array_equal(
        model.session(precision="fp16").run(None, feed), model.session().run(None, feed)
    )


def test_a_module_remembers_its_precision(tmp_path):
    half, full = tmp_path / "half.anyshape", tmp_path / "full.anyshape"
    anyshape.compile(PRODUCT.bytes, half, targets=["spirv"], precision="fp16")
    anyshape.compile(PRODUCT.bytes, full, targets=["cpu"])
    assert_is_product(anyshape.InferenceSession(half), "fp16")
    assert_is_product(anyshape.InferenceSession(full, precision="fp16"), "fp16")
    as_it_is = anyshape.InferenceSession(
        half, device="vulkan", precision="fp16", allow_compile=False
    )
    assert_is_product(as_it_is, "fp16")


def test_the_flag_halves_packed_weights_and_verifies(tmp_path, command):
    model = tmp_path / "model.onnx"
    model.write_bytes(Model("y = MatMul(x, w)", x=Input("n 512"), w=weights(512, 512)).bytes)
    sizes = {}
    for precision in ["fp32", "fp16"]:
        module = tmp_path / precision
        target = anyshape.devices()[0].capabilities[0]
        command(
            "compile", model, "-o", module, "--strip", "--target", target, "--precision", precision
        )
        sizes[precision] = os.path.getsize(module)
    assert sizes["fp16"] < 0.6 * sizes["fp32"]
    assert "agree" in command("verify", model, "--precision", "fp16", "--dim", "n=2").stdout
    assert (
        "'fp32', 'fp16' and 'fast'" in command("run", model, "--precision", "half", status=1).stderr
    )
