"""Integer 3 x 3 convolutions by Winograd's algorithm keep every bit."""

import json

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from onnx_models import Input, Model

U8, I8 = np.uint8, np.int8


def convolution(w, zero_point, pad=1, weight_zero=0, shape="n {} h w"):
    info = np.iinfo(zero_point.dtype)
    return Model(
        f"y = ConvInteger<pads = [{pad}, {pad}, {pad}, {pad}]>(x, w, p, q)",
        x=Input(shape.format(w.shape[1]), zero_point.dtype.type, info.min, info.max + 1),
        w=w,
        p=zero_point,
        q=w.dtype.type(weight_zero),
    )


def exact_sums(x, w, zero_point, pad=1, weight_zero=0):
    padded = np.pad(np.int64(x) - int(zero_point), [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    windows = sliding_window_view(padded, (3, 3), axis=(2, 3))
    return np.einsum("ncyxij,kcij->nkyx", windows, np.int64(w) - weight_zero).astype(np.int32)


def filters(outputs, inputs, dtype=I8):
    info = np.iinfo(dtype)
    shape = (outputs, inputs, 3, 3)
    return np.random.default_rng(shape).integers(info.min, info.max + 1, shape).astype(dtype)


def test_a_large_image_takes_it(command, tmp_path):
    (tmp_path / "model.onnx").write_bytes(convolution(filters(64, 64), U8(3)).bytes)
    words = "inspect", tmp_path / "model.onnx", "--json", "--target", "x86-64-v3"
    assert "winograd" in [step["family"] for step in json.loads(command(*words).stdout)["plan"]]


@pytest.mark.parametrize(
    ("w", "zero_point", "pad", "weight_zero"),
    [
        (filters(64, 64), U8(0), 1, 0),
        (filters(41, 67), U8(131), 0, 0),
        (filters(48, 64, U8), I8(-128), 2, 128),
        (filters(48, 64, U8), U8(255), 1, 3),
        (filters(80, 160), I8(5), 1, 0),
    ],
)
def test_sums_are_exact(w, zero_point, pad, weight_zero):
    convolution(w, zero_point, pad, weight_zero).check(
        "n h w",
        [(1, 3, 3), (0, 5, 4), (2, 9, 14)],
        lambda x: exact_sums(x, w, zero_point, pad, weight_zero),
    )


# The large tile keeps 26 bits of a sum. These filters reach that at 115 channels.
@pytest.mark.parametrize("inputs", [114, 116])
@pytest.mark.parametrize("zero_point", [U8(0), U8(255)])
def test_the_largest_sums_and_transforms_do_not_overflow(inputs, zero_point):
    w = filters(48, inputs)
    w[0], w[1] = -128, 127
    w[2] = np.where(np.arange(9).reshape(3, 3) % 2, -128, 127)
    session = convolution(w, zero_point).session()
    # The signs of the input transform's first row, in a tile that starts at the border.
    signs = np.array([0, 1, -1, 1, 0, -1, 0, 1, 0])
    for image in (
        np.ones((9, 9)),
        -np.ones((9, 9)),
        np.outer(signs, signs),
        -np.outer(signs, signs),
    ):
        x = np.broadcast_to(U8(255) * (image > 0), (1, inputs, 9, 9)).copy()
        np.testing.assert_array_equal(session.run(None, {"x": x})[0], exact_sums(x, w, zero_point))
