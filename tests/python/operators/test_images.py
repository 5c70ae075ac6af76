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


@pytest.mark.parametrize(
    ("kernel", "attributes"),
    [
        ((8, 5, 3, 4), {"strides": [2, 2], "pads": [1, 1, 0, 1], "output_padding": [1, 0]}),
        ((8, 3, 2, 3), {"strides": [3, 2], "dilations": [1, 2]}),
        ((8, 20, 3, 3), {"pads": [1, 0, 1, 2]}),
    ],
)
def test_conv_transpose_of_many_channels(kernel, attributes):
    operands = Input("n 8 h w"), weights(*kernel), weights(kernel[1])
    single("ConvTranspose", *operands, **attributes).check("n h w", [(1, 1, 1), *SIZES])


def test_col2im():
    model = Model(
        """size = Shape(like)
           y = Col2Im<strides = [2, 1], pads = [1, 0, 0, 1], dilations = [1, 2]>(x, size, block)""",
        x=Input("n 12 l"),
        like=Input("h w"),
        block=ints(3, 2),
    )
    model.check("n h w l", [(1, 2, 2, 1), (2, 7, 5, 12)])


def test_deform_conv():
    operands = (
        Input("n 4 h w"),
        weights(6, 2, 3, 1),
        Input("n 12 h w"),
        weights(6),
        Input("n 6 h w"),
    )
    model = single("DeformConv", *operands, group=2, offset_group=2, pads=[1, 0, 1, 0], opset=22)
    model.check("n h w", SIZES)


def test_max_pool_indices_in_column_major_order():
    model = single("MaxPool", IMAGE, outputs=2, kernel_shape=[2, 3], storage_order=1)
    model.check("n h w", SIZES)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("exclude_outside", [0, 1])
def test_resize_with_antialiasing(mode, exclude_outside):
    model = Model(
        f"""sizes = Shape(like) y = Resize<mode = "{mode}", antialias = 1, axes = [2, 3],
                exclude_outside = {exclude_outside}>(x, , , sizes)""",
        x=Input("1 2 h w"),
        like=Input("p q"),
    )
    model.check("h w p q", [(17, 9, 3, 4), (4, 16, 9, 5)])


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
def test_resize_keeping_the_aspect_ratio(policy):
    attributes = {"mode": "linear", "axes": [2, 3], "keep_aspect_ratio_policy": policy}
    single("Resize", IMAGE, None, None, ints(7, 8), **attributes).check("n h w", SIZES)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_of_a_crop(mode):
    model = single(
        "Resize",
        *(IMAGE, Input("8"), None, ints(1, 4, 5, 3)),
        mode=mode,
        coordinate_transformation_mode="tf_crop_and_resize",
        extrapolation_value=7.0,
    )
    roi = floats(0, 0, 0.13, -0.21, 1, 1, 1.17, 0.83)
    model.check("n h w", [(1, 6, 5), (1, 13, 8)], fill=lambda **_: {"b": roi})


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize_by_scales_from_data(mode):
    model = single("Resize", IMAGE, None, Input("4"), mode=mode)
    model.check("n h w", SIZES, fill=lambda n, h, w: {"c": floats(1, 1, w / 4, 2.5 / n)})
    with pytest.raises(anyshape.Error, match="scale that is not positive"):
        model.session().run(None, model.feed(n=1, h=2, w=2) | {"c": floats(1, 1, 0, 1)})


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("corners", [0, 1])
def test_grid_sample(mode, padding, corners):
    grid = Input("n p 3 2", low=-3.5, high=3.5)
    model = single(
        "GridSample", IMAGE, grid, mode=mode, padding_mode=padding, align_corners=corners
    )
    model.check("n h w p", [(1, 2, 2, 1), (2, 6, 11, 19)], atol=1e-4)


def test_affine_grid():
    model = Model("s = Shape(x) y = AffineGrid(theta, s)", x=IMAGE, theta=Input("n 2 3"))
    model.check("n h w", SIZES)


@pytest.mark.parametrize(
    "attributes",
    [
        {"sampling_ratio": 2, "spatial_scale": 0.5},
        {"coordinate_transformation_mode": "output_half_pixel"},
        {"mode": "max"},
    ],
)
def test_roi_align(attributes):
    operands = IMAGE, Input("r 4"), Input("r", np.int64, 0, 2)
    model = single("RoiAlign", *operands, output_height=3, output_width=2, **attributes)
    boxes = floats(0.3, 1.2, 9.9, 7.1, -3, -2.5, 4.2, 3.3, 2.1, 2.2, 2.9, 2.6).reshape(3, 4)
    sizes = [(2, 5, 5, 0), (2, 5, 5, 1), (3, 13, 8, 3)]
    model.check("n h w r", sizes, fill=lambda r, **_: {"b": boxes[:r]})


def test_max_roi_pool():
    model = single("MaxRoiPool", IMAGE, Input("3 5"), pooled_shape=[2, 3], spatial_scale=0.5)
    boxes = floats(0, 1, 3, 19, 14, 1, -6, -5, 8, 7, 1, 40, 4, 45, 5).reshape(3, 5)
    model.check("n h w", [(2, 5, 5), (2, 13, 8)], fill=lambda **_: {"b": boxes})


def test_roi_align_of_boxes_of_many_sizes():
    operands = IMAGE, Input("r 4"), Input("r", np.int64, 0, 2)
    model = single("RoiAlign", *operands, output_height=2, output_width=3)
    corners = weights(40, 2, low=0) * 12
    boxes = np.hstack([corners, corners + weights(2, 40, low=0).T * 9])
    boxes[7], boxes[11] = (-5, -5, 40, 30), (3, 3, 3, 3)
    model.check("n h w r", [(2, 20, 17, 40)], fill=lambda **_: {"b": boxes})


@pytest.mark.parametrize("operator", ["MaxPool", "AveragePool", "LpPool"])
@pytest.mark.parametrize(
    "window",
    [
        {"kernel_shape": [7, 5], "pads": [3, 1, 2, 2]},
        {"kernel_shape": [9, 8], "strides": [2, 2], "pads": [4, 4, 4, 4], "ceil_mode": 1},
    ],
)
def test_pools_with_large_windows(operator, window):
    single(operator, IMAGE, **window).check("n h w", [(1, 7, 5), (2, 20, 23)])
