"""Each packed form of narrow weights, at sizes that end inside a word, a block or a tile."""

import ml_dtypes
import numpy as np
import pytest
from onnx_models import Input, Model, ints, peer_session, single, weights
from test_quantized import I8, U8, codes, scales, table

ROWS = [0, 1, 4, 6, 7, 23]


def integers(a, b, a_zero=0, b_zero=0):
    return (a.astype(np.int32) - a_zero) @ (b.astype(np.int32) - b_zero)


@pytest.mark.parametrize(
    ("dtype", "depth", "columns", "zero"),
    [
        (I8, 64, 32, I8(0)),
        (I8, 301, 250, np.zeros(250, I8)),
        (U8, 2101, 37, U8(128)),
        (U8, 513, 131, U8(7)),
        (I8, 17, 5, table(I8, 5)),
    ],
)
def test_constant_weights_give_exact_sums(dtype, depth, columns, zero):
    w = table(dtype, depth, columns)
    model = single("MatMulInteger", codes(f"m {depth}"), w, codes(""), zero)
    model.check("m", ROWS, lambda a, c: integers(a, w, c, zero))


@pytest.mark.parametrize("weight", [-128, 127])
@pytest.mark.parametrize("columns", [24, 128])
def test_the_largest_products_do_not_saturate(weight, columns):
    w = np.full((160, columns), weight, I8)
    w[0, 0] = -1 - weight
    model = single("MatMulInteger", Input("m 160", U8, 255, 256), w)
    model.check("m", [1, 7], lambda a: integers(a, w))


@pytest.mark.parametrize(
    ("inputs", "dtype", "depth", "columns", "zero", "outliers"),
    [
        (U8, I8, 19, 5, I8(0), 0),
        (U8, I8, 384, 50, I8(0), 12),
        (I8, U8, 301, 131, U8(131), 25),
        (U8, I8, 2102, 17, table(I8, 17), 40),
    ],
)
def test_weights_with_a_few_outliers_give_exact_sums(inputs, dtype, depth, columns, zero, outliers):
    """Such weights go by saturating products, where inputs at their ends would show a miss."""
    random = np.random.default_rng(depth)
    w = random.integers(-40, 40, (depth, columns))
    words = -(-depth // 4)
    # Pairs of one sign, crowded into three columns so that their excesses meet too.
    for step in random.choice(np.r_[words : 2 * words, 3 * words : depth], outliers, replace=False):
        w[[step - words, step], random.choice([0, 1, columns - 1])] = random.choice([-128, 127])
    w = (w + (128 if dtype == U8 else 0)).astype(dtype)
    most = np.iinfo(inputs).max
    for least in (most - 1, most - 255):
        a = Input(f"m {depth}", inputs, least, most + 1)
        model = single("MatMulInteger", a, w, codes("", inputs), zero)
        model.check("m", [0, 1, 7], lambda a, c: integers(a, w, c, zero))


def test_batches_of_integer_products():
    model = single("MatMulInteger", codes("b m k"), codes("b k n", I8), U8(9))
    model.check(
        "b m k n", [(1, 1, 1, 1), (3, 7, 33, 19), (2, 5, 0, 3)], lambda a, b: integers(a, b, 9)
    )


def test_products_so_large_that_a_float_holds_only_one():
    nodes = "p = Cast<to = 6>(a)  q = Cast<to = 6>(b)  y = MatMul(p, q)"
    a, b = Input("n 5", np.uint16, 60000, 65536), Input("5 20", np.uint8, 200, 256)
    Model(nodes, a=a, b=b).check("n", [1, 9])


def test_constant_weights_on_the_left():
    w = table(I8, 21, 50)
    single("MatMulInteger", w, codes("50 n", I8)).check("n", [1, 19], lambda b: integers(w, b))


def block_product(a, nibbles, scale, zero, block, rounds):
    """MatMulNBits, with the activations rounded to int8 in the weights' blocks if `rounds`."""
    depth = a.shape[-1]
    steps = np.stack([nibbles & 15, nibbles >> 4], -1).reshape(*scale.shape, block)
    w = ((steps - zero[..., None].astype(np.float32)) * scale[..., None]).reshape(len(scale), -1)
    if rounds:
        padded = np.pad(a, [(0, 0), (0, -depth % block)]).reshape(len(a), scale.shape[1], block)
        step = np.abs(padded).max(-1, keepdims=True) * np.float32(1 / 127)
        a = (np.rint(padded / np.where(step > 0, step, 1)) * step).reshape(len(a), w.shape[1])
    return (a[:, :depth].astype(np.float64) @ w[:, :depth].T).astype(np.float32)


@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize(
    ("depth", "columns", "block", "zero_points"),
    [
        (256, 96, 32, None),
        (1201, 35, 128, "packed"),
        (200, 131, 16, "floats"),
        (32, 600, 32, None),
        # One row on a GPU: with threads that lack a last run, and with several blocks in a run.
        (1888, 21, 32, "packed"),
        (4096, 20, 16, "floats"),
    ],
)
def test_block_weights(depth, columns, block, zero_points, level):
    blocks = -(-depth // block)
    nibbles, scale = table(U8, columns, blocks, block // 2), scales(columns, blocks)
    given, zero = None, np.full((columns, blocks), 8)
    if zero_points == "floats":
        given = zero = weights(columns, blocks) * 7
    elif zero_points == "packed":
        given = table(U8, columns, -(-blocks // 2))
        zero = np.stack([given & 15, given >> 4], -1).reshape(columns, -1)[:, :blocks]
    model = single(
        "com.microsoft.MatMulNBits",
        *(Input(f"m {depth}"), nibbles, scale, given),
        K=depth,
        N=columns,
        block_size=block,
        accuracy_level=level,
    )
    model.check(
        "m", ROWS, lambda a: block_product(a, nibbles, scale, zero, block, level == 4), atol=1e-4
    )


@pytest.mark.parametrize("fast_math", [False, True])
def test_block_weights_pass_on_infinities_and_nan(fast_math):
    nibbles, scale = table(U8, 40, 59, 16), scales(40, 59)
    operands = Input("m 1888"), nibbles, scale
    model = single("com.microsoft.MatMulNBits", *operands, K=1888, N=40, block_size=32)
    a = weights(3, 1888)
    a[0, -1], a[1, 7], a[2, 900] = np.inf, -np.inf, np.nan
    with np.errstate(invalid="ignore"):
        expected = block_product(a, nibbles, scale, np.full((40, 59), 8), 32, False)
    session = model.session(fast_math=fast_math)
    for rows in (slice(0, 1), slice(1, 2), slice(2, 3), slice(0, 3)):
        np.testing.assert_array_equal(session.run(None, {"a": a[rows]})[0], expected[rows])


def test_rounded_activations_at_their_extremes():
    nibbles, scale = np.full((160, 4, 16), 255, U8), scales(160, 4)
    nibbles[0] = 0
    model = single(
        "com.microsoft.MatMulNBits",
        *(Input("m 128"), nibbles, scale),
        K=128,
        N=160,
        block_size=32,
        accuracy_level=4,
    )
    a = np.float32([[3], [-3], [0], [np.nan]]).repeat(128, 1)
    [ours], [theirs] = (s.run(None, {"a": a}) for s in (model.session(), peer_session(model.bytes)))
    np.testing.assert_allclose(ours[:3], theirs[:3], rtol=1e-5)
    assert np.isnan(ours[3]).all()


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_narrow_floats_are_widened_exactly(dtype):
    w = weights(1100, 35).astype(dtype)
    model = Model("wide = Cast<to = 1>(w) y = MatMul(x, wide)", x=Input("m 1100"), w=w)
    model.check("m", ROWS, lambda x: x @ w.astype(np.float32), atol=1e-4)


@pytest.mark.parametrize(
    ("dtype", "attributes", "shape"),
    [
        (I8, "axis = 1", (150,)),
        (U8, "axis = 0", (131,)),
        (ml_dtypes.int4, "axis = 0, block_size = 32", (5, 150)),
        (ml_dtypes.uint4, "axis = 1, block_size = 16", (131, 10)),
    ],
)
@pytest.mark.parametrize("rounds", [False, True])
def test_dequantised_weights(dtype, attributes, shape, rounds):
    rows = "q = QuantizeLinear(x, step, middle) a = DequantizeLinear(q, step, middle)"
    model = Model(
        f"""{rows if rounds else "a = Identity(x)"}
            b = DequantizeLinear<{attributes}>(w, scale, zero) y = MatMul(a, b)""",
        x=Input("m 131"),
        step=np.float32(1 / 64),
        middle=U8(120),
        w=table(dtype, 131, 150),
        scale=scales(*shape),
        zero=table(dtype, *shape),
    )
    model.check("m", ROWS[1:], atol=2e-4)


@pytest.mark.parametrize(
    ("dtype", "attributes", "shape"),
    [
        (I8, "axis = 1", (70,)),
        (U8, "axis = 0, block_size = 24", (48, 70)),
        (U8, "axis = 0", (1152,)),
        (ml_dtypes.int4, "axis = 0, block_size = 128", (9, 70)),
    ],
)
def test_dequantised_weights_along_a_k_that_threads_can_share(dtype, attributes, shape):
    w, scale, zero = table(dtype, 1152, 70), scales(*shape), table(dtype, *shape)
    nodes = f"b = DequantizeLinear<{attributes}>(w, scale, zero) y = MatMul(x, b)"
    model = Model(nodes, x=Input("m 1152"), w=w, scale=scale, zero=zero)
    model.check("m", [1, 5, 40], atol=2e-3)


def test_a_scale_for_each_row_of_an_image_is_not_read_in_its_padding():
    model = Model(
        """wider = Concat<axis = 0>(bad, step, bad) inner = Slice(wider, start, end)
           a = DequantizeLinear<axis = 2>(x, inner) b = DequantizeLinear(w, scale)
           y = Conv<pads = [1, 1, 1, 1]>(a, b)""",
        x=codes("1 200 5 w_"),
        step=Input("5", low=0.01, high=0.02),
        bad=np.float32([np.nan]),
        start=ints(1),
        end=ints(6),
        w=table(I8, 100, 200, 1, 1),
        scale=np.float32(0.01),
    )
    model.check("w_", [9], atol=3e-3)


def test_a_convolution_between_quantisations():
    model = Model(
        """q = QuantizeLinear(x, step, middle) a = DequantizeLinear(q, step, middle)
           b = DequantizeLinear<axis = 0>(w, scale) y = Conv<pads = [1, 1, 1, 1]>(a, b)""",
        x=Input("n 49 h w_"),
        step=np.float32(1 / 64),
        middle=U8(120),
        w=table(I8, 41, 49, 3, 3),
        scale=scales(41),
    )
    model.check("n h w_", [(1, 1, 1), (2, 9, 14)], atol=2e-4)


@pytest.mark.parametrize(("low", "high"), [(-2, 5), (1, 2), (-2, -1)])
def test_a_range_is_found_across_long_rows(low, high):
    model = single("DynamicQuantizeLinear", Input("n m 77", low=low, high=high), outputs=3)
    model.check("n m", [(1, 1), (3, 50)])
