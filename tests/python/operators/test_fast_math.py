"""By default a rewrite may do only what another order of summation could do."""

import json

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from onnx_models import Input, Model, assert_same, floats

CHANNELS = 32
RANDOM = np.random.default_rng(16)
LEARNED = RANDOM.normal(0, 0.06, (40, CHANNELS, 3, 3)).astype(np.float32)


def convolution(w, then="y = Identity(c)", pad=1, shape="n {} h w", **operands):
    nodes = f"c = Conv<pads = [{pad}, {pad}, {pad}, {pad}]>(x, w) {then}"
    return Model(nodes, x=Input(shape.format(w.shape[1])), w=np.float32(w), **operands)


def direct_sums(x, w, pad=1):
    """In doubles, and without BLAS, which may skip a product with zero."""
    padded = np.pad(np.float64(x), [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    windows = sliding_window_view(padded, (3, 3), axis=(2, 3))
    with np.errstate(all="ignore"):
        return np.einsum("ncyxij,kcij->nkyx", windows, np.float64(w)).astype(np.float32)


def image(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


@pytest.fixture
def takes_winograd(command, tmp_path):
    def inspect(model, *flags):
        path = tmp_path / "model.onnx"
        path.write_bytes(model.bytes)
        report = json.loads(command("inspect", path, "--json", *flags).stdout)
        return any(dispatch["family"] == "winograd" for dispatch in report["plan"])

    return inspect


def with_filter(replacement):
    w = LEARNED.copy()
    w[7] = replacement
    return w


HAND_MADE = {
    "ones": np.ones_like(LEARNED),
    "small integers": np.round(LEARNED * 200),
    "large integers": np.round(LEARNED * 1e6),
    "fixed point": np.round(LEARNED * 2048) / 2048,
    "one sign": np.abs(LEARNED),
    "two values": np.sign(LEARNED) * 0.1,
    "sparse": LEARNED * (RANDOM.random(LEARNED.shape) < 0.3),
    "a masked tap": LEARNED * (np.arange(9).reshape(3, 3) != 8),
    "nearly an identity": with_filter(LEARNED[7] * 1e-4 + (np.arange(288) == 4).reshape(-1, 3, 3)),
    "one counting filter": with_filter(1),
    "one infinite weight": with_filter(
        np.where(LEARNED[7] == LEARNED[7].max(), np.inf, LEARNED[7])
    ),
}


@pytest.mark.parametrize("kind", HAND_MADE)
def test_hand_made_filters_are_summed_directly(kind, takes_winograd):
    assert not takes_winograd(convolution(HAND_MADE[kind]))


def test_rounding_for_fast_precision_does_not_cost_the_layer_before_it_winograd(takes_winograd):
    w = np.tile(LEARNED, (4, 1, 1, 1))
    mixed = convolution(w, "y = Conv(c, mix)", mix=image(1024, len(w), 1, 1))
    assert takes_winograd(mixed, "--precision", "fast")


def test_learned_filters_keep_winograd(takes_winograd):
    assert takes_winograd(convolution(with_filter(0), "y = LeakyRelu(c)"))
    half = Model("w = Cast<to = 1>(h) y = Conv(x, w)", x=Input("n 32 h w"), h=np.float16(LEARNED))
    assert takes_winograd(half)
    summed = "m = ReduceMean<keepdims = 0>(c) y = Floor(m)"
    assert takes_winograd(convolution(LEARNED, summed))


@pytest.mark.parametrize(
    "then",
    [
        "r = Relu(c) y = Floor(r)",
        "y = Sign(c)",
        "y = Cast<to = 6>(c)",
        "y = ArgMax<axis = 3>(c)",
        "m = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(c) y = Equal(m, c)",
    ],
)
def test_sums_that_decide_a_step_are_direct(then, takes_winograd):
    assert not takes_winograd(convolution(LEARNED, then))


def test_a_count_is_exact_and_never_negative():
    ones = HAND_MADE["ones"]
    mask = np.repeat(image(2, 1, 19, 22) > 0.8, CHANNELS, axis=1).astype(np.float32)
    (counts,) = convolution(ones).session().run(None, {"x": mask})
    np.testing.assert_array_equal(counts, direct_sums(mask, ones))
    positive = HAND_MADE["one sign"]
    (roots,) = convolution(positive, "y = Sqrt(c)").session().run(None, {"x": mask})
    assert_same(roots, np.sqrt(direct_sums(mask, positive)), atol=0)


# Both tiles, with the input's transform inside the kernel and before it, and with each border.
@pytest.mark.parametrize(
    ("inputs", "outputs", "pad", "shape"),
    [
        (32, 40, 1, "n {} h w"),
        (33, 19, 0, "n {} h w"),
        (32, 16, 2, "n {} h w"),
        (97, 130, 1, "n {} h w"),
        (128, 128, 1, "n {} 9 10"),
    ],
)
def test_an_odd_pixel_reaches_only_its_own_windows(inputs, outputs, pad, shape, takes_winograd):
    w = image(outputs, inputs, 3, 3) / np.float32(np.sqrt(9 * inputs))
    model = convolution(w, pad=pad, shape=shape)
    assert takes_winograd(model)
    session = model.session()
    for number, value in enumerate([np.nan, np.inf, -np.inf, -9999, 1e30, -3e38]):
        x = image(2, inputs, 9, 10)
        for y, column in [(0, 0), (8, 9), (number + 1, 6 - number)]:
            x[1, 5 if number % 2 else slice(1, 4), y, column] = value
        assert_same(session.run(None, {"x": x})[0], direct_sums(x, w, pad), f"for {value}", 2e-5)


def test_a_window_of_zeros_or_of_small_values_is_not_disturbed_by_its_neighbours():
    session = convolution(LEARNED).session()
    for scale in [0, 1e-6]:
        x = image(1, CHANNELS, 21, 18)
        x[:, :, 5:15, 3:14] *= scale
        got, wanted = session.run(None, {"x": x})[0], direct_sums(x, LEARNED)
        assert_same(got[..., 6:14, 4:13], wanted[..., 6:14, 4:13], atol=1e-5 * scale)
        assert_same(got, wanted, atol=2e-5)


def test_an_outlier_is_judged_by_the_weights_of_its_channel():
    scales = np.where(np.arange(CHANNELS) < 8, 1e5, 1).astype(np.float32)[:, None, None]
    x = image(1, CHANNELS, 12, 12) * scales
    x[0, 20, 6, 6] = -99999
    w = LEARNED / scales
    assert_same(convolution(w).session().run(None, {"x": x})[0], direct_sums(x, w), atol=2e-5)


def test_opposite_filters_share_the_test_of_their_input():
    model = convolution(LEARNED, "d = Conv<pads = [1, 1, 1, 1]>(x, v) y = Max(c, d)", v=-LEARNED)
    x = image(1, CHANNELS, 9, 14)
    x[0, 3, 4, 4] = np.nan
    assert_same(model.session().run(None, {"x": x})[0], np.abs(direct_sums(x, LEARNED)), atol=2e-5)


@pytest.mark.parametrize("divisor", [41, 47, 55, 61, 82, 97])
def test_whole_quotients_stay_whole_through_a_sum(divisor):
    model = Model(
        "q = Div(x, d) s = ReduceSum<keepdims = 0>(q) y = Cast<to = 7>(s)",
        x=Input("n"),
        d=floats(divisor),
    )
    session = model.session()
    for count in range(1, 9):
        assert session.run(None, {"x": floats(count * divisor)})[0] == count


def test_dequantised_whole_numbers_stay_whole_through_a_product():
    model = Model(
        """a = DequantizeLinear(x, s) b = DequantizeLinear(w, s)
        p = MatMul(a, b) y = Floor(p)""",
        x=Input("n 64", np.uint8),
        w=np.full((64, 512), 10, np.int8),
        s=np.float32(0.7),
    )
    x = np.tri(64, dtype=np.uint8) * 10
    wanted = np.repeat(49 * np.arange(1, 65, dtype=np.float32)[:, None], 512, axis=1)
    np.testing.assert_array_equal(model.session().run(None, {"x": x})[0], wanted)
