"""Convolutions, pools and Resize, at image sizes that are known only at run time."""

import numpy as np
import pytest
from onnx_models import Input, Model, floats, ints, single, weights

import anyshape

IMAGE = Input("n 4 h w")
SIZES = [(1, 5, 5), (2, 6, 11), (1, 13, 8)]


@pytest.mark.parametrize(
    ("kernel", "attributes"),
    [
        ((6, 4, 3, 3), {"pads": [1, 1, 1, 1]}),
        ((6, 4, 1, 1), {"strides": [2, 2]}),
        ((6, 2, 3, 2), {"group": 2, "dilations": [2, 1], "pads": [0, 2, 1, 0], "strides": [1, 3]}),
        ((8, 1, 3, 3), {"group": 4, "strides": [2, 2], "auto_pad": "SAME_UPPER"}),
        ((3, 4, 2, 4), {"strides": [2, 3], "auto_pad": "SAME_LOWER"}),
    ],
)
def test_conv(kernel, attributes):
    model = single("Conv", IMAGE, weights(*kernel), weights(kernel[0]), **attributes)
    model.check("n h w", [(0, 5, 5), *SIZES])


def test_conv_in_one_and_three_dimensions_with_run_time_weights():
    single("Conv", Input("1 c w"), Input("m c k")).check("c w m k", [(1, 1, 1, 1), (3, 9, 5, 4)])
    single("Conv", Input("1 2 d 4 w"), weights(3, 2, 2, 3, 1)).check("d w", [(2, 1), (5, 7)])


def test_an_image_smaller_than_the_kernel_is_refused():
    model = single("Conv", IMAGE, weights(2, 4, 3, 3))
    with pytest.raises(anyshape.Error, match="window of 3 does not fit a padded size of 2"):
        model.session().run(None, model.feed(n=1, h=5, w=2))


@pytest.mark.parametrize(
    ("kernel", "attributes"),
    [
        ((4, 3, 2, 2), {"strides": [2, 2]}),
        ((4, 3, 3, 4), {"strides": [2, 2], "pads": [1, 1, 0, 1], "output_padding": [1, 0]}),
        ((4, 3, 2, 3), {"group": 2, "strides": [3, 2], "dilations": [1, 2]}),
        ((4, 1, 3, 3), {"strides": [2, 2], "auto_pad": "SAME_UPPER"}),
    ],
)
def test_conv_transpose(kernel, attributes):
    bias = weights(kernel[1] * attributes.get("group", 1))
    model = single("ConvTranspose", IMAGE, weights(*kernel), bias, **attributes)
    model.check("n h w", [(1, 1, 1), *SIZES])


@pytest.mark.parametrize(
    ("operator", "extra"),
    [("MaxPool", {"outputs": 2}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})],
)
@pytest.mark.parametrize(
    "window",
    [
        {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]},
        {"kernel_shape": [2, 3], "strides": [2, 3], "pads": [1, 0, 1, 2], "ceil_mode": 1},
        {"kernel_shape": [3, 2], "strides": [2, 1], "auto_pad": "SAME_UPPER"},
        {"kernel_shape": [2, 2], "dilations": [2, 3], "pads": [1, 0, 0, 1]},
    ],
)
def test_pools(operator, extra, window):
    single(operator, IMAGE, **window, **extra).check("n h w", SIZES)


@pytest.mark.parametrize("operator", ["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"])
def test_global_pools(operator):
    single(operator, IMAGE).check("n h w", [(1, 1, 1), *SIZES])


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("coordinates", ["half_pixel", "asymmetric", "align_corners"])
def test_resize_by_scales(mode, coordinates):
    scales = floats(1, 1, 2, 0.75)
    model = single(
        "Resize", IMAGE, None, scales, mode=mode, coordinate_transformation_mode=coordinates
    )
    model.check("n h w", SIZES)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_to_the_size_of_another_input(mode):
    model = Model(
        f"""sizes = Shape(like) y = Resize<mode = "{mode}", nearest_mode = "floor",
                coordinate_transformation_mode = "pytorch_half_pixel">(x, , , sizes)""",
        x=Input("1 2 h w"),
        like=Input("1 2 p q"),
    )
    model.check("h w p q", [(1, 1, 3, 4), (4, 6, 1, 16), (7, 5, 4, 8)])


def test_upsample_by_scales_derived_from_shapes():
    model = Model(
        """s = Shape(x) grown = Mul(s, factors) old = Cast<to = 1>(s) new = Cast<to = 1>(grown)
           scales = Div(new, old) y = Upsample(x, scales)""",
        opset=9,
        x=IMAGE,
        factors=ints(1, 1, 2, 3),
    )
    model.check("n h w", SIZES)


def test_a_skip_connection_needs_an_even_size():
    model = Model(
        """low = MaxPool<kernel_shape = [2], strides = [2]>(x) high = Resize(low, , scales)
           y = Concat<axis = 1>(x, high)""",
        x=Input("1 2 w"),
        scales=floats(1, 1, 2),
    )
    model.check("w", [2, 10])
    with pytest.raises(anyshape.Error, match="sizes 7 and 6 on axis 2"):
        model.session().run(None, {"x": np.zeros((1, 2, 7), np.float32)})
