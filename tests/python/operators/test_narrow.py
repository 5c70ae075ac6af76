"""Narrow types: casts against ml_dtypes, and operators against float32 with one rounding."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper
from onnx_models import Input, Model, ints, single, weights

import anyshape

HALVES = [np.float16, ml_dtypes.bfloat16]
FLOAT8 = [
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e4m3fnuz,
    ml_dtypes.float8_e5m2,
    ml_dtypes.float8_e5m2fnuz,
]
FLOATS = [*HALVES, *FLOAT8, ml_dtypes.float4_e2m1fn]
INTEGERS = [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2]
EXPONENT = ml_dtypes.float8_e8m0fnu

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def every_value(dtype):
    bits = (ml_dtypes.iinfo if dtype in INTEGERS else ml_dtypes.finfo)(dtype).bits
    return np.arange(2**bits, dtype=np.uint16 if bits > 8 else np.uint8).view(dtype)


def values_and_ties(dtype):
    """With the float32 on each side of them, and what lies beyond the largest."""
    values = np.unique(np.abs(every_value(dtype).astype(np.float64)))
    values = values[np.isfinite(values)]
    values = np.append(values, 2 * values[-1] - values[-2])
    centres = np.float32([*values, *(values[1:] + values[:-1]) / 2, 1e-44, 3e38, np.inf])
    near = np.hstack([centres, np.nextafter(centres, 0), np.nextafter(centres, np.inf)])
    return np.hstack([near, -near])


def cast(x, dtype, **attributes):
    """Casts in a kernel, and checks a sample against the evaluator, which folds small constants."""
    attributes |= {"to": helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), "opset": 25}
    [y] = single("Cast", Input("n", x.dtype.type), **attributes).session().run(None, {"a": x})
    step = len(x) // 8000 + 1
    [folded] = single("Cast", x[::step], **attributes).session().run(None, {})
    assert_identical(folded, y[::step])
    return y


def assert_identical(got, wanted):
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    got, wanted = got.astype(np.float64), wanted.astype(np.float64)
    np.testing.assert_array_equal(got, wanted)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(wanted[got == 0]))


@pytest.mark.parametrize("dtype", [*FLOATS, EXPONENT, *INTEGERS])
def test_every_value_widens_exactly(dtype):
    x = every_value(dtype)
    assert_identical(cast(x, np.float32), x.astype(np.float32))


@pytest.mark.parametrize("dtype", FLOATS)
def test_rounding_is_to_nearest_even(dtype):
    x = values_and_ties(dtype)
    if dtype is not ml_dtypes.float4_e2m1fn:
        x = np.append(x, np.float32([np.nan, -np.nan]))
    assert_identical(cast(x, dtype, saturate=0), x.astype(dtype))


@pytest.mark.parametrize("dtype", FLOAT8)
def test_eight_bit_floats_saturate_by_default(dtype):
    x = np.append(values_and_ties(dtype), np.float32(np.nan))
    largest = np.float32(ml_dtypes.finfo(dtype).max)
    assert_identical(cast(x, dtype), np.clip(x, -largest, largest).astype(dtype))


def test_a_double_is_rounded_once():
    x = values_and_ties(np.float16).astype(np.float64)
    x = np.hstack([x * (1 - 2.0**-40), x, x * (1 + 2.0**-40)])
    assert_identical(cast(x, np.float16), x.astype(np.float16))


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_an_exponent_follows_its_rounding_mode(mode, saturate):
    x = np.append(np.abs(values_and_ties(EXPONENT)), np.float32([0, np.nan]))
    bounded = np.clip(x.astype(np.float64), 2.0**-127, 2.0**127)
    below = np.exp2(np.floor(np.log2(bounded)))
    rises = {"up": bounded > below, "down": False, "nearest": bounded >= 1.5 * below}[mode]
    wanted = np.where(saturate | (bounded == x), below * (1 + rises), np.nan)
    got = cast(x, EXPONENT, saturate=saturate, round_mode=mode)
    np.testing.assert_array_equal(got.astype(np.float64), wanted)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_small_integers_keep_the_low_bits(dtype):
    x = np.arange(-40, 41, dtype=np.int32)
    values = every_value(dtype)
    assert_identical(cast(x, dtype), values[x % len(values)])


@pytest.mark.parametrize("dtype", HALVES)
def test_a_sum_accumulates_in_float32(dtype):
    session = single("MatMul", Input("m k", dtype), Input("k 20", dtype)).session()
    for m, k in [(0, 3), (1, 0), (7, 5000)]:
        [y] = session.run(None, {"a": np.ones((m, k), dtype), "b": np.ones((k, 20), dtype)})
        assert_identical(y, np.full((m, 20), k, np.float32).astype(dtype))


def test_results_take_the_types_that_their_operator_names():
    model = Model(
        """y, mean = LayerNormalization(x, scale)
           index = ArgMax(x)
           wide = Pow(base, x)
           scaled = RMSNormalization(base, scale)""",
        "y mean index wide scaled",
        opset=23,
        x=Input("n 4", np.float16),
        base=Input("n 4", low=1),
        scale=weights(4).astype(np.float16),
    )
    types = [y.dtype for y in model.session().run(None, model.feed(n=3))]
    assert types == [np.float16, np.float32, np.int64, np.float32, np.float16]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.float8_e5m2, ml_dtypes.int4])
def test_moves_keep_every_bit(dtype):
    model = Model(
        "t = Transpose(x) c = Concat<axis = 0>(t, t) y = Pad(c, pads)",
        x=Input("n 2", dtype),
        pads=ints(0, 1, 0, 0),
    )
    x = every_value(dtype).reshape(-1, 2)[::-1]
    [y] = model.session().run(None, {"x": x})
    bits = x.view(f"u{x.itemsize}").T
    assert y.dtype == dtype
    np.testing.assert_array_equal(y.view(bits.dtype), np.pad([*bits, *bits], [(0, 0), (1, 0)]))


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.int4, ml_dtypes.uint2])
def test_a_table_survives_a_module_file(dtype, tmp_path):
    table = np.resize(every_value(dtype), (1001, 7))
    model = single("Gather", table, Input("n", np.int64), opset=25)
    anyshape.compile(model.bytes, str(tmp_path / "m.anyshape"), targets=["aarch64"])
    # With no code for this machine in the file, the graph that it stores is read again.
    [y] = anyshape.InferenceSession(str(tmp_path / "m.anyshape")).run(None, {"b": ints(1000, 3)})
    assert_identical(y, table[[1000, 3]])


def test_a_float16_that_comes_from_a_size_is_not_taken_for_an_integer():
    model = Model(
        "n = Size(x) few = Less(n, three) y = Where(few, half, other)",
        x=Input("n"),
        three=np.int64(3),
        half=np.float16(0.5),
        other=np.float16(-1.25),
    )
    model.check("n", [2, 3], lambda x: np.float16(0.5 if len(x) < 3 else -1.25))


def test_float16_goes_through_a_loop_and_a_sequence():
    model = Model(
        """n = Size(x)
           last, all = Loop(n, , x) <body = iteration (int64 i, bool go, float16[k] v)
                                        => (bool on, float16[k] w, float16[k] seen) {
               on = Identity(go) w = Mul(v, rate) seen = Identity(w)
           }>
           rows = SplitToSequence(all)
           y = ConcatFromSequence<axis = 1>(rows)""",
        x=Input("k", np.float16),
        rate=np.float16(1.1),
    )

    def reference(x):
        wide = np.float32(x)
        return np.float16(np.hstack([wide := wide * np.float16(1.1) for _ in x]))[None]

    model.check("k", [1, 9], reference)


def test_a_list_takes_the_narrow_type_and_a_wrong_array_is_refused():
    session = single("Neg", Input("n", ml_dtypes.bfloat16)).session()
    assert_identical(session.run(None, {"a": [1.5]})[0], np.array([-1.5], ml_dtypes.bfloat16))
    with pytest.raises(anyshape.Error, match="input 'a' has type int4"):
        session.run(None, {"a": np.ones(1, ml_dtypes.int4)})
