"""Quantised operators at several sizes, against exact integer arithmetic or ONNX Runtime."""

import os
import re
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from onnx import helper
from onnx_models import Input, Model, ints, peer_session, single, weights

import anyshape

U8, I8 = np.uint8, np.int8


def codes(shape, dtype=U8):
    return Input(shape, dtype, np.iinfo(dtype).min, np.iinfo(dtype).max + 1)


def table(dtype, *shape):
    info = ml_dtypes.iinfo(dtype)
    return np.random.default_rng(shape).integers(info.min, info.max + 1, shape).astype(dtype)


def scales(*shape):
    return weights(*shape, low=0.5) / np.float32(50)


def grid(scale, zero_point, dtype=U8):
    return np.float32(scale), dtype(zero_point)


def check_within_a_step(model, names, sizes):
    """ONNX Runtime works in floats in another order, and so may round a near tie the other way."""
    session, peer = model.session(), peer_session(model.bytes)
    for values in sizes:
        feed = model.feed(**dict(zip(names.split(), values, strict=True)))
        [got], [wanted] = session.run(None, feed), peer.run(None, feed)
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        error = np.abs(got.astype(int) - wanted)
        assert error.max() <= 1 and error.sum() <= 1 + error.size / 20
        assert got.size < 20 or len(np.unique(got)) > 3


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, np.int16])
def test_blocks_along_a_symbolic_axis(dtype):
    model = Model(
        """q = QuantizeLinear<axis = 0, block_size = 4>(x, scale, zero)
           y = DequantizeLinear<axis = 0, block_size = 4>(q, scale, zero)""",
        x=Input("n 6"),
        scale=Input("blocks 6", low=0.05, high=0.4),
        zero=Input("blocks 6", dtype, 0, 5),
    )
    info = ml_dtypes.iinfo(dtype)

    def reference(x, scale, zero):
        scale, zero = (np.repeat(p.astype(np.float32), 4, 0)[: len(x)] for p in (scale, zero))
        return (np.clip(np.rint(x / scale) + zero, info.min, info.max) - zero) * scale

    model.check("n blocks", [(0, 0), (1, 1), (8, 2), (13, 4)], reference)


def test_a_float16_scale_sets_the_precision_of_the_division():
    model = single("QuantizeLinear", Input("n", np.float16, 0, 900), np.float16(0.3), np.int16(0))
    model.check("n", [999], lambda a: np.rint(a / np.float16(0.3)).astype(np.int16))


@pytest.mark.parametrize("types", [(U8, U8), (U8, I8), (I8, I8)])
def test_integer_products_with_zero_points_by_row_and_column(types):
    left, right = types
    model = single(
        "MatMulInteger",
        codes("m k", left),
        codes("k n", right),
        codes("m", left),
        codes("n", right),
    )
    model.check(
        "m k n",
        [(0, 3, 2), (2, 0, 3), (1, 1, 1), (7, 258, 17), (13, 1031, 35)],
        lambda a, b, c, d: (a.astype(np.int32) - c[:, None]) @ (b.astype(np.int32) - d),
    )


@pytest.mark.parametrize("depth", [258, 259, 1031, 1536])
def test_sums_beyond_24_bits_are_exact(depth):
    w = 255 - table(U8, depth, 19) // 64
    model = single("MatMulInteger", Input("2 m " + str(depth), U8, 250, 256), w)
    model.check("m", [1, 9], lambda a: a.astype(np.int32) @ w)


@pytest.mark.parametrize(
    ("channels", "kernel", "attributes"),
    [
        (28, (32, 28, 3, 3), {"pads": [1, 1, 1, 1]}),
        (67, (20, 67, 3, 3), {"pads": [1, 0, 1, 2], "strides": [2, 1]}),
        (128, (32, 64, 3, 3), {"group": 2, "auto_pad": "SAME_UPPER"}),
        (5, (5, 1, 3, 3), {"group": 5, "pads": [1, 1, 1, 1]}),
        (2, (3, 2, 17, 17), {"pads": [8, 8, 8, 8]}),
    ],
)
def test_integer_convolutions_are_exact(channels, kernel, attributes):
    x = Input(f"n {channels} h w", U8, 200, 256)
    model = single("ConvInteger", x, 255 - table(U8, *kernel) // 8, U8(3), U8(1), **attributes)
    model.check("n h w", [(1, 1, 1), (2, 9, 14)])


def test_qlinear_products():
    b = table(U8, 300, 21), scales(21), table(U8, 21)
    a = codes("m 300"), *grid(0.02, 120)
    sizes = [(1,), (11,)]
    check_within_a_step(single("QLinearMatMul", *a, *b, *grid(1, 128)), "m", sizes)
    bias = np.arange(21, dtype=np.int32) * 999
    check_within_a_step(
        single("com.microsoft.QGemm", *a, *b, bias, *grid(1, 128), alpha=0.5), "m", sizes
    )
    a = codes("300 m"), *grid(0.02, 120)
    single("com.microsoft.QGemm", *a, b[0].T, *b[1:], bias, transA=1, transB=1).check("m", sizes)


def test_qlinear_convolution_with_a_scale_for_each_channel():
    w = table(U8, 18, 6, 3, 3), scales(18), np.full(18, 128, U8)
    bias = np.arange(18, dtype=np.int32) * 777
    x = codes("n 6 h w"), *grid(0.02, 99)
    model = single("QLinearConv", *x, *w, *grid(0.3, 110), bias, pads=[1, 1, 1, 1])
    check_within_a_step(model, "n h w", [(1, 1, 1), (2, 7, 10)])


def test_products_that_give_floats():
    b = table(U8, 40, 21), scales(21), table(U8, 21)
    sizes = [(1, 1), (3, 7)]
    single("com.microsoft.DynamicQuantizeMatMul", Input("n m 40"), *b, weights(21)).check(
        "n m", sizes
    )
    operands = codes("n m 40"), b[0], np.float32(0.01), b[1], U8(77), b[2], weights(21)
    single("com.microsoft.MatMulIntegerToFloat", *operands).check("n m", sizes)


@pytest.mark.parametrize("dtype", [U8, I8])
@pytest.mark.parametrize(
    ("name", "scale", "attributes"),
    [
        ("Sigmoid", 1 / 200, {}),
        ("LeakyRelu", 0.04, {"alpha": 0.3}),
        ("Softmax", 1 / 256, {"opset": 13, "axis": 1}),
        ("Softmax", 1 / 256, {"opset": 11, "axis": 2}),
        ("GlobalAveragePool", 0.021, {"channels_last": 0}),
        ("GlobalAveragePool", 0.021, {"channels_last": 1}),
        ("AveragePool", 0.031, {"kernel_shape": [2, 3], "pads": [1, 1, 0, 1]}),
        ("AveragePool", 0.031, {"kernel_shape": [2, 2], "channels_last": 1}),
    ],
)
def test_qlinear_functions(name, scale, attributes, dtype):
    least = np.iinfo(dtype).min
    x = codes("n 5 h w", dtype), *grid(0.03, least + 120, dtype)
    y = grid(scale, least + (0 if name.startswith("S") else 101), dtype)
    node = helper.make_node("QLinear" + name, "abcde", ["y"], domain="com.microsoft", **attributes)
    model = Model([node], **dict(zip("abcde", (*x, *y), strict=True)))
    check_within_a_step(model, "n h w", [(1, 2, 2), (3, 4, 7)])


def test_qlinear_operators_of_several_tensors():
    a, b = (codes("n 9"), *grid(0.031, 120)), (codes("m 9"), *grid(0.017, 30))
    for name in ("com.microsoft.QLinearAdd", "com.microsoft.QLinearMul"):
        check_within_a_step(single(name, *a, *b, *grid(0.07, 90)), "n m", [(5, 5), (1, 7)])
    model = single("com.microsoft.QLinearConcat", *grid(0.027, 90), *a, *b, axis=0)
    check_within_a_step(model, "n m", [(1, 1), (4, 7)])


@pytest.mark.parametrize(
    ("bits", "zero_points"),
    [(4, None), (4, "packed"), (4, "floats"), (2, None), (2, "packed"), (8, "packed")],
)
def test_block_weights_with_a_partial_last_block(bits, zero_points):
    zero = {
        None: None,
        "packed": table(U8, 19, -(-3 * bits // 8)),
        "floats": weights(19, 3) * 7,
    }[zero_points]
    operands = Input("n m 70"), table(U8, 19, 3, 4 * bits), scales(19, 3), zero, None, weights(19)
    model = single("com.microsoft.MatMulNBits", *operands, K=70, N=19, bits=bits, block_size=32)
    model.check("n m", [(1, 1), (2, 0), (3, 7)])


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize(
    ("dtype", "per_byte", "quantize_axis"),
    [(ml_dtypes.int4, 1, 1), (ml_dtypes.uint4, 1, 0), (U8, 2, 1), (U8, 1, 1)],
)
def test_gathers_from_block_tables(dtype, per_byte, quantize_axis, has_zero_points):
    blocks = (40, 3) if quantize_axis == 1 else (3, 48)
    zero = table(dtype, blocks[0], -(-blocks[1] // per_byte)) if has_zero_points else None
    model = single(
        "com.microsoft.GatherBlockQuantized",
        *(table(dtype, 40, 48 // per_byte), Input("n m", np.int64, -40, 40), scales(*blocks), zero),
        block_size=16,
        quantize_axis=quantize_axis,
        bits=8 // per_byte if dtype is U8 else 4,
    )
    model.check("n m", [(1, 1), (0, 2), (3, 7)])
    assert not model.session().run(None, {"b": ints(40, -41)[None]})[0].any()


def test_weights_of_the_wrong_size_are_refused():
    operands = Input("m 64"), table(U8, 8, 2, 15), scales(8, 2)
    with pytest.raises(anyshape.Error, match="its weights have 240 elements, but need 256"):
        single("com.microsoft.MatMulNBits", *operands, K=64, N=8, block_size=32).session()


def quantized_block(dtype):
    """A convolution with padding, a depthwise one, and a 1 x 1 one with a skip connection."""
    nodes, operands = [], {"x": Input("n 32 h w")}

    def requantize(name, source, scale, zero_point):
        zero_point += np.iinfo(dtype).min
        operands[f"{name}_s"], operands[f"{name}_z"] = grid(scale, zero_point, dtype)
        nodes.append(f"{name}_q = QuantizeLinear({source}, {name}_s, {name}_z)")
        nodes.append(f"{name} = DequantizeLinear({name}_q, {name}_s, {name}_z)")

    def convolve(name, source, shape, attributes):
        operands[f"{name}_w"], operands[f"{name}_ws"] = table(I8, *shape), scales(32) / 20
        nodes.append(f"{name}_f = DequantizeLinear<axis = 0>({name}_w, {name}_ws)")
        nodes.append(f"{name} = Conv<{attributes}>({source}, {name}_f)")

    requantize("a", "x", 0.016, 131)
    convolve("c1", "a", (32, 32, 3, 3), "pads = [1, 1, 1, 1]")
    requantize("b", "c1", 0.02, 100)
    convolve("c2", "b", (32, 1, 3, 3), "pads = [1, 1, 1, 1], group = 32")
    requantize("c", "c2", 0.004, 90)
    convolve("c3", "c", (32, 32, 1, 1), "group = 1")
    nodes.append("sum = Add(c3, b) y = QuantizeLinear(sum, b_s, b_z)")
    return Model(" ".join(nodes), **operands)


@pytest.mark.parametrize("dtype", [U8, I8])
def test_a_statically_quantised_block(dtype):
    check_within_a_step(quantized_block(dtype), "n h w", [(1, 1, 1), (2, 9, 7)])


@pytest.mark.parametrize(
    ("target", "dtype"), [("x86-64-v4-vnni", U8), ("aarch64-dotprod", I8), ("spirv", I8)]
)
def test_bytes_go_from_layer_to_layer_unpacked(target, dtype, tmp_path):
    (tmp_path / "model.onnx").write_bytes(quantized_block(dtype).bytes)
    passes = f"simplify select={target} assign-layouts eliminate-contiguous lower-reshape"
    passes += " alias-words hoist fuse"
    program = Path(os.environ["ANYSHAPE_BUILD_DIR"]) / "bin/anyshape-opt"
    arguments = [word for name in passes.split() for word in ("--pass", name)]
    text = subprocess.check_output([program, tmp_path / "model.onnx", *arguments], text=True)
    stored = re.findall(r"= compute (\w+)\[.* group ", text)
    assert text.count("tile(") == 2
    # Only the first convolution's input has to be put channels last.
    assert sorted(stored) == ["i32"] + 4 * [np.dtype(dtype).kind + "8"]


@pytest.mark.parametrize(("dtype", "zero_point"), [(U8, 0), (U8, 131), (I8, -128), (I8, 7)])
@pytest.mark.parametrize("is_constant", [True, False])
def test_quantising_rounds_to_even_saturates_and_takes_nan_for_0(dtype, zero_point, is_constant):
    x = np.float32([*np.arange(-300, 300, 0.25), 1e30, -1e30, np.inf, -np.inf, np.nan, -0.0])
    info = np.iinfo(dtype)
    wanted = np.nan_to_num(np.clip(np.round(x) + zero_point, info.min, info.max)).astype(dtype)
    operands = {"x": Input("n"), "s": np.float32(1), "z": dtype(zero_point)}
    feed = {"x": x} if is_constant else {"x": x, "z": np.array(zero_point, dtype)}
    if not is_constant:
        operands["z"] = Input("", dtype)
    for then, result in [
        ("Identity(q)", wanted),
        ("Cast<to = 6>(q)", np.int32(wanted)),
        ("DequantizeLinear(q, s, z)", np.float32(wanted) - zero_point),
    ]:
        model = Model(f"q = QuantizeLinear(x, s, z) y = {then}", **operands)
        assert model.session().run(None, feed)[0].tobytes() == result.tobytes()
