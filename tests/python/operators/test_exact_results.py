"""Results that the order or the rounding of an operator's own arithmetic could spoil."""

import numpy as np
import pytest
from onnx_models import Input, Model, floats, ints, single

# In float32, n * (1 / n) is less than 1 for each of these.
AWKWARD = floats(41, 47, 55, 61, 82, 83, 94, 97)


def test_norms_divide_by_their_deviation():
    x = AWKWARD[None, :, None] * floats(1, -1, 1, -1)
    ones, zeros = np.ones(8, np.float32), np.zeros(8, np.float32)
    for operator, operands, attributes in [
        ("RMSNormalization", [ones[:4]], {}),
        ("InstanceNormalization", [ones, zeros], {}),
        ("GroupNormalization", [ones, zeros], {"num_groups": 8}),
        ("BatchNormalization", [ones, zeros, zeros, AWKWARD**2], {}),
    ]:
        model = single(operator, Input("n 8 4"), *operands, opset=23, **attributes)
        np.testing.assert_array_equal(model.session().run(None, {"a": x})[0], np.sign(x), operator)


def test_batch_normalization_subtracts_a_large_mean_first():
    mean, x = floats(30000.5), floats(30000.5, 30000.75)[:, None]
    model = single("BatchNormalization", Input("n 1"), floats(1), floats(0), mean, floats(1e-4))
    [y] = model.session().run(None, {"a": x})
    np.testing.assert_allclose(y, (x - mean) / np.sqrt(1.1e-4), rtol=1e-6)


@pytest.mark.parametrize(
    "node",
    [
        "ReduceMean(x)",
        "GlobalAveragePool(x)",
        "AveragePool<kernel_shape = [41]>(x)",
        f"Mean({', '.join(['x'] * 41)})",
    ],
    ids=lambda node: node[:10],
)
def test_a_mean_of_ones_is_one(node):
    model = Model(f"mean = {node} y = Floor(mean)", x=Input("n 2 41"))
    [y] = model.session().run(None, {"x": np.ones((3, 2, 41), np.float32)})
    assert (y == 1).all()


@pytest.mark.parametrize(("dtype", "margin"), [(np.float32, 18), (np.float64, 40)])
def test_log_softmax_keeps_a_small_loss(dtype, margin):
    x = np.array([[0, -margin, -margin], [5, 5, -np.inf], [0, np.nan, 1]], dtype)
    [y] = single("LogSoftmax", Input("n 3", dtype)).session().run(None, {"a": x})
    wanted = x - [[np.log1p(2 * np.exp(-margin))], [5 + np.log(2)], [np.nan]]
    np.testing.assert_allclose(y, wanted, rtol=1e-5)


# 640 * 1.3 rounds up to 832 in float32, but 90 * 1.3 stays below 117.
SIZES = [10, 20, 30, 90, 170, 640, 1000, 1270, 44100]


@pytest.mark.parametrize("scale", [1.3, 0.7, 1.1, 0.6, 1 / 3, 2**0.5, 0.709])
def test_a_scale_gives_the_size_that_floats_do(scale):
    scales = floats(1, scale)
    constant = single("Resize", Input("1 n"), None, scales)
    constant.check("n", SIZES)
    from_data = single("Resize", Input("1 n"), None, Input("2"))
    from_data.check("n", SIZES, fill=lambda n: {"c": scales})


@pytest.mark.parametrize(("size", "resized"), [(640, 832), (90, 116)])
def test_a_scale_gives_a_fixed_size_that_floats_do(size, resized):
    x = Input(f"1 1 2 {size}")
    scales = floats(1, 1, 1, 1.3)
    for model in (
        single("Resize", x, None, scales, mode="linear"),
        single("Upsample", x, scales, opset=9),
    ):
        assert model.session().run(None, model.feed())[0].shape == (1, 1, 2, resized)
        model.check_feeds([model.feed()])


def test_a_pyramid_of_scales_compiles():
    nodes = " ".join(f"x{i + 1} = Resize(x{i}, , scales)" for i in range(8))
    Model(nodes, "x8", x0=Input("1 n"), scales=floats(1, 0.7)).check("n", [100, 640, 1000])


@pytest.mark.parametrize("trips", [ints(3), Input("1", np.int64, 3, 4)], ids=["unrolled", "region"])
def test_a_loop_body_gets_its_counter_and_condition_as_it_declares_them(trips):
    model = Model(
        """rows, counters, flags = Loop(trips, yes) <body = b (int64[1] i, bool[1] go)
               => (bool[1] on, float[1, 4] row, int64[2] pair, bool[1] seen) {
               on = Identity(go) row = Gather(x, i) pair = Concat<axis = 0>(i, i) seen = Not(go)
           }>""",
        "rows counters flags",
        x=Input("n 4"),
        trips=trips,
        yes=np.array([True]),
    )
    model.check("n", [3, 5])
