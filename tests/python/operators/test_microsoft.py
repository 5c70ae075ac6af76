"""The operators of com.microsoft that join a few of ONNX's own."""

import numpy as np
import pytest
from onnx_models import Input, Model, assert_same, peer_session, single, weights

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


def steps(*shape: int, dtype=np.uint8) -> np.ndarray:
    return np.random.default_rng(shape).integers(0, 256, shape).astype(dtype)


BYTES = Input("b s 12", np.uint8, 0, 256)


@pytest.mark.parametrize(
    ("name", "operands", "attributes"),
    [
        ("CDist", [Input("b 4"), Input("s 4")], {"metric": "euclidean"}),
        ("DequantizeLinear", [Input("b s", np.int16, -999, 999), np.float32(0.1), np.int16(7)], {}),
        ("ExpandDims", [X, np.int32(-2)], {}),
        ("FusedGemm", [Input("s 4"), weights(4, 3), weights(3)], {"activation": "Tanh"}),
        (
            "FusedGemm",
            [Input("s 4"), weights(3, 4)],
            {"transB": 1, "activation": "LeakyRelu", "activation_alpha": 0.3},
        ),
        ("GatherND", [weights(4, 3), Input("b s 1", np.int64, 0, 4)], {}),
        ("GridSample", [weights(1, 2, 4, 5), Input("1 b s 2")], {}),
        (
            "MatMulInteger16",
            [Input("s 4", np.int16, -999, 999), Input("4 b", np.int16, -99, 99)],
            {},
        ),
        ("NhwcMaxPool", [Input("b s 4 3", np.uint8, 0, 256)], {"kernel_shape": [1, 2]}),
        ("QuantizeLinear", [X, np.float32(2**-12), np.uint16(30000)], {}),
        ("TransposeMatMul", [X, weights(5, 12)], {"transB": 1}),
        ("Trilu", [X], {"upper": 0}),
    ],
)
def test_variants_of_standard_operators(name, operands, attributes):
    single(f"com.microsoft.{name}", *operands, **attributes).check("b s", TOKENS)


def test_bias_add_and_split_gelu():
    single("com.microsoft.BiasAdd", X, weights(12), X).check(
        "b s", TOKENS, lambda a, c: a + weights(12) + c
    )
    fused = single("com.microsoft.BiasSplitGelu", X, weights(12))
    nodes = "s = Add(a, b)  l, r = Split<axis = 2, num_outputs = 2>(s)  g = Gelu(r)  y = Mul(l, g)"
    parts = Model(nodes, a=X, b=weights(12)).session()
    fused.check("b s", TOKENS, lambda **feed: parts.run(None, feed)[0])


def test_group_norm():
    operands = {"a": Input("b s 3 12"), "b": weights(12), "c": weights(12, low=0)}
    nodes = """
        t = Transpose<perm = [0, 3, 1, 2]>(a)  n = GroupNormalization<num_groups = 4>(t, b, c)
        g = Sigmoid(n)  m = Mul(n, g)  y = Transpose<perm = [0, 2, 3, 1]>(m)"""
    parts = peer_session(Model(nodes, **operands).bytes)
    fused = single("com.microsoft.GroupNorm", *operands.values(), activation=1, groups=4)
    fused.check("b s", TOKENS, lambda **feed: parts.run(None, feed)[0])


def test_qlinear_where():
    first, second = (np.float32(0.5), np.uint8(100)), (np.float32(0.25), np.uint8(3))
    operands = Input("b s 1", np.bool_), BYTES, *first, BYTES, *second, *second
    single("com.microsoft.QLinearWhere", *operands).check("b s", TOKENS)


def test_qlinear_conv_with_channels_last():
    unit = np.float32(0.125), np.uint8(128)
    operands = (
        Input("b s 4 3", np.uint8, 0, 256),
        *unit,
        steps(5, 3, 1, 2),
        *unit,
        np.float32(4),
        np.uint8(99),
    )
    single("com.microsoft.QLinearConv", *operands, channels_last=1).check("b s", TOKENS)


@pytest.mark.parametrize("code", [0, 1])
def test_matmul_with_the_codes_of_bitsandbytes(code):
    sizes = {"K": 12, "N": 7, "block_size": 16, "quant_type": code}
    single("com.microsoft.MatMulBnb4", X, steps(42), weights(6, low=0), **sizes).check(
        "b s", TOKENS
    )


@pytest.mark.parametrize("scales", [(), (36,)])
def test_quantized_attention(scales):
    matrix = steps(12, 36), weights(36), np.float32(0.01), weights(*scales, low=0) / 100
    rest = Input("b s", np.int32, 1, 2), np.uint8(120), np.full(scales, 130, np.uint8)
    single("com.microsoft.QAttention", BYTES, *matrix, *rest, num_heads=3).check("b s", TOKENS)


def test_quantized_embeddings():
    ids, flags = Input("b s", np.int32, 0, 9), Input("b s", np.int32, 0, 2)
    tables = steps(9, 12), steps(40, 12), steps(2, 12), steps(12), steps(12)[::-1]
    parameters = [*np.float32([0.1, 0.2, 0.3, 0.01, 0.02]), *np.uint8([1, 50, 99, 128, 200])]
    operands = ids, flags, *tables, flags, *parameters
    single("com.microsoft.QEmbedLayerNormalization", *operands, outputs=2).check("b s", TOKENS)


@pytest.mark.parametrize("scales", [(2,), (2, 20)])
def test_dynamically_quantized_lstm(scales):
    parameters = weights(*scales, low=0.5) / 300, np.full(scales, 128, np.uint8)
    operands = Input("s b 12"), steps(2, 12, 20), steps(2, 5, 20), weights(2, 40), *[None] * 4
    options = {"outputs": 3, "hidden_size": 5, "direction": "bidirectional"}
    model = single("com.microsoft.DynamicQuantizeLSTM", *operands, *parameters * 2, **options)
    model.check("b s", TOKENS, atol=2e-3)  # A near tie may round a state the other way.


@pytest.mark.parametrize(
    "options",
    [
        {"activation_type": "relu", "k": 1},
        {"activation_type": "gelu", "k": 2, "normalize_routing_weights": 1},
        {"activation_type": "silu", "k": 2},
        {"activation_type": "swiglu", "k": 2, "swiglu_fusion": 1, "normalize_routing_weights": 1},
        {
            "activation_type": "swiglu",
            "k": 3,
            "swiglu_fusion": 1,
            "swiglu_limit": 1.0,
            "activation_alpha": 1.7,
            "activation_beta": 1.0,
        },
    ],
)
def test_mixture_of_experts(options):
    width = 16 if "swiglu_fusion" in options else 8
    layers = weights(4, width, 12), weights(4, width), weights(4, 12, 8), weights(4, 12)
    single("com.microsoft.MoE", Input("n 12"), Input("n 4"), *layers, **options).check("n", [1, 19])


@pytest.mark.parametrize("blocks", [0, 16])
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("normalizes", [0, 1])
def test_quantized_mixture_of_experts(normalizes, bits, blocks):
    def layer(columns):
        scales = weights(4, columns, *([2] if blocks else []), low=0.1) / 2**bits
        return steps(4, columns, 4 * bits), scales, weights(4, columns)

    def real(codes, scales, bias):
        codes = np.stack([codes & 15, codes >> 4], 3) if bits == 4 else codes
        centred = codes.reshape(4, -1, 2, 16).astype(np.float32) - 2 ** (bits - 1)
        return (centred * scales.reshape(4, len(bias[0]), -1, 1)).reshape(4, -1, 32), bias

    inputs = Input("n 32"), Input("n 4")
    options = {
        "activation_type": "swiglu",
        "swiglu_fusion": 1,
        "k": 2,
        "normalize_routing_weights": normalizes,
    }
    form = {"expert_weight_bits": bits} | ({"block_size": blocks} if blocks else {})
    model = single("com.microsoft.QMoE", *inputs, *layer(64), *layer(32), **options, **form)
    plain = peer_session(
        single("com.microsoft.MoE", *inputs, *real(*layer(64)), *real(*layer(32)), **options).bytes
    )
    model.check("n", [1, 19], lambda **feed: plain.run(None, feed)[0], atol=1e-4)
    # ONNX Runtime's own QMoE always normalises, and is less exact with 8 bits in blocks.
    if normalizes and (bits, blocks) != (8, 16):
        model.check("n", [1, 19], atol=1e-4)


def test_linear_attention_and_its_convolution():
    heads = {"q_num_heads": 2, "kv_num_heads": 2, "outputs": 2}
    small = Input("b s 12", low=-0.4, high=0.4)
    gates = Input("b 2 6 6"), Input("b s 2", high=0), Input("b s 2", low=0, high=1)
    single("com.microsoft.LinearAttention", X, small, X, *gates, **heads).check("b s", TOKENS)
    operands = Input("b 4 s"), weights(4, 1, 3), weights(4), Input("b 4 2")
    single("com.microsoft.CausalConvWithState", *operands, outputs=2).check("b s", TOKENS)


def test_group_query_attention_normalises_each_head():
    attend = "com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 2>"
    operands = {"q": X, "k": X, "v": X, "qw": weights(6), "kw": weights(6, low=0)}
    operands |= {"last": np.int32([4, 4]), "all": np.int32(5)}
    gaps = '"", ' * 7
    fused = Model(f'y, ks, vs = {attend}(q, k, v, "", "", last, all, {gaps} qw, kw)', **operands)
    feed = fused.feed(b=2, s=5)

    def norm(name):
        heads = feed[name].reshape(2, 5, 2, 6)
        squares = (heads**2).mean(3, keepdims=True)
        return (heads / np.sqrt(squares + 1e-6) * operands[f"{name}w"]).reshape(2, 5, 12)

    plain = Model(f'y, ks, vs = {attend}(q, k, v, "", "", last, all)', **operands).session()
    (wanted,) = plain.run(None, feed | {"q": norm("q"), "k": norm("k")})
    assert_same(fused.session().run(None, feed)[0], wanted)


@pytest.mark.parametrize(
    ("name", "operands", "attributes"),
    [
        ("GatedRMSNorm", (X, weights(4), X), {}),
        ("GatedRMSNorm", (X, weights(12), X), {"activation": "sigmoid", "epsilon": 0.1}),
        ("BranchwiseRMSNorm", (X, weights(12)), {"num_branches": 3}),
        ("BranchwiseRMSNorm", (Input("b s 3 4"), weights(4)), {}),
        ("GatedAdd", (X, X, Input("b s 1")), {}),
        ("ScaledSiLU", (X,), {"alpha": 0.5}),
        ("LinearAttentionGate", (X, weights(12), weights(12, low=0), X), {"outputs": 2}),
        ("UnfoldTensor", (X,), {"size": 5, "step": 3}),
        ("Range", (np.float32([1]), np.float32([4.5])), {}),
    ],
)
def test_gates_and_small_operators(name, operands, attributes):
    single(f"com.microsoft.{name}", *operands, **attributes).check("b s", TOKENS)


def test_inverse():
    single("com.microsoft.Inverse", Input("b n n")).check(
        "b n", [(1, 1), (3, 2), (2, 7)], atol=1e-4
    )


@pytest.mark.parametrize("layout", [0, 1])
def test_rotary_embedding_with_three_positions(layout):
    operands = (
        Input("b s 32"),
        Input("3 b s", np.int64, 0, 99),
        weights(99, 8),
        weights(99, 8, low=0),
    )
    options = {"num_heads": 2, "mrope_section": [4, 2, 2], "mrope_layout": layout}
    single("com.microsoft.MRotaryEmbedding", *operands, **options).check("b s", TOKENS)


def test_blocks_of_weights_in_any_order():
    groups = np.random.default_rng(0).permutation(np.arange(32, dtype=np.int32) // 16)
    operands = Input("b s 32"), steps(5, 2, 8), weights(10), None, groups
    single("com.microsoft.MatMulNBits", *operands, K=32, N=5, bits=4, block_size=16).check(
        "b s", TOKENS
    )


@pytest.mark.parametrize("normalizes", [0, 1])
def test_experts_are_chosen_by_one_tensor_and_weighed_by_another(normalizes):
    layers = [it for n in (64, 32) for it in (steps(4, n, 16), weights(4, n, low=0.1) / 16, None)]
    operands = Input("n 32"), Input("n 4"), *layers, *[None] * 6, Input("n 4", low=0.1)
    options = {
        "activation_type": "swiglu",
        "swiglu_fusion": 1,
        "k": 2,
        "normalize_routing_weights": normalizes,
    }
    single("com.microsoft.QMoE", *operands, **options).check("n", [1, 19], atol=1e-4)


def test_the_sparse_mixer_weighs_an_expert_among_its_near_rivals():
    # Each expert gives its own unit vector, so the result is the shares.
    layers = weights(4, 4, 4), None, np.zeros((4, 4, 4), np.float32), np.eye(4, dtype=np.float32)
    model = single(
        "com.microsoft.MoE", Input("n 4"), Input("n 4"), *layers, k=2, use_sparse_mixer=1
    )
    logits = np.float32([[3, 1, 2, 0], [1, 2, 1.99, 0]])
    (shares,) = model.session().run(None, {"a": logits, "b": logits})
    assert_same(shares, np.float32([[1, 0, 1, 0], [0, 1 / (1 + np.exp(-0.01)), 1, 0]]))
