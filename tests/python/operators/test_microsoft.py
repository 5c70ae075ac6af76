"""The operators of com.microsoft that join a few of ONNX's own."""

import numpy as np
import pytest
from onnx_models import Input, Model, single, weights

X = Input("b s 12")
TOKENS = [(1, 1), (2, 5), (1, 37)]


@pytest.mark.parametrize(
    ("name", "bias"),
    [("Gelu", ()), ("QuickGelu", ()), ("FastGelu", ()), ("FastGelu", [12]), ("BiasGelu", [12])],
)
def test_gelu(name, bias):
    single(f"com.microsoft.{name}", X, *map(weights, bias)).check("b s", TOKENS)


@pytest.mark.parametrize(
    "node",
    [
        "SkipLayerNormalization(x, skip, scale, shift, bias)",
        "SkipLayerNormalization<epsilon = 0.1>(x, skip, scale)",
        "SkipSimplifiedLayerNormalization(x, skip, scale, bias)",
    ],
)
def test_skip_layer_normalization(node):
    parameters = {"scale": weights(12), "shift": weights(12, low=0), "bias": weights(12, low=-3)}
    model = Model(f"y, , , sum = com.microsoft.{node}", "y sum", x=X, skip=X, **parameters)
    model.check("b s", TOKENS)


def test_simplified_layer_normalization():
    single("SimplifiedLayerNormalization", X, weights(12), epsilon=0.01).check("b s", TOKENS)


@pytest.mark.parametrize("positions", [None, Input("b s", np.int32, 0, 40)])
def test_embed_layer_normalization(positions):
    ids = Input("b s", np.int32, 0, 30), Input("b s", np.int32, 0, 2)
    tables = weights(30, 12), weights(40, 12), weights(2, 12)
    operands = (
        *ids,
        *tables,
        weights(12),
        weights(12, low=0),
        Input("b s", np.int32, 0, 2),
        positions,
    )
    single("com.microsoft.EmbedLayerNormalization", *operands, outputs=3).check("b s", TOKENS)


@pytest.mark.parametrize(
    ("left", "right", "attributes"),
    [
        ("b m k", "k n", {"alpha": 0.5}),
        ("b k m", "b n k", {"transA": 1, "transB": 1}),
        ("m b 2 k", "n b 2 k", {"transBatchA": 1, "transBatchB": 1, "transB": 1}),
    ],
)
def test_fused_matmul(left, right, attributes):
    model = single("com.microsoft.FusedMatMul", Input(left), Input(right), **attributes)
    model.check("b m k n", [(1, 1, 1, 1), (3, 7, 5, 19)])


@pytest.mark.parametrize(
    "attributes",
    [
        {"activation": "Relu"},
        {"activation": "LeakyRelu", "activation_params": [0.3]},
        {"activation": "Clip", "activation_params": [-1.0, 2.0]},
        {"activation": "HardSigmoid", "activation_params": [0.1, 0.4]},
    ],
)
def test_fused_conv(attributes):
    operands = Input("n 4 h w"), weights(6, 4, 3, 3), weights(6), Input("n 6 h w")
    model = single("com.microsoft.FusedConv", *operands, pads=[1, 1, 1, 1], **attributes)
    model.check("n h w", [(1, 1, 1), (2, 6, 11)])
