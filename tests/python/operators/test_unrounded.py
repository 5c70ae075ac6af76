"""A float16 or bfloat16 graph keeps float32 between its nodes, and rounds where it says so."""

import ml_dtypes
import numpy as np
import pytest
from onnx_models import Input, Model, assert_same, ints

HALF = np.float16
# Their squares are beyond float16.
LARGE = HALF([[300, 790, 1000], [4000, 257, 60000]])


def run(nodes, outputs="y", x=LARGE, **operands):
    model = Model(nodes, outputs, 24, x=Input("n 3", x.dtype.type), **operands)
    return model.session().run(None, {"x": x})


@pytest.mark.parametrize("dtype", [HALF, ml_dtypes.bfloat16])
def test_a_sum_is_not_rounded_before_the_next_node(dtype):
    x = np.array([[0.0625, 0.125, -0.1875]], dtype)
    [y] = run("s = Add(x, big) y = Sub(s, big)", x=x, big=dtype(2048))
    np.testing.assert_array_equal(y, x, strict=True)


def test_a_layer_norm_in_nodes_survives_an_outlier():
    nodes = """mean = ReduceMean(x, last) d = Sub(x, mean) square = Pow(d, two)
               variance = ReduceMean(square, last) s = Sqrt(variance) y = Div(d, s)"""
    [y] = run(nodes, last=ints(-1), two=HALF(2))
    x = LARGE.astype(float)
    assert_same(y, HALF((x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)))


def test_constants_are_folded_without_rounding():
    [y] = run(
        "s = Mul(c, c) t = Reshape(s, one) r = Sqrt(t) y = Min(x, r)", c=HALF(790), one=ints(1)
    )
    np.testing.assert_array_equal(y, np.minimum(LARGE, 790))


BODY = "(int64 i, bool go, float16[n, 3] v) => (bool on, float16[n, 3] w)"
MOVES = {
    "views": "t = Transpose(s) u = Unsqueeze(t, zero) v = Squeeze(u, zero) m = Transpose(v)",
    "cast to its own type": "m = CastLike(s, x)",
    "reshapes": "shape = Shape(x) flat = Flatten<axis = 0>(s) m = Reshape(flat, shape)",
    "concat": "c = Concat<axis = 1>(x, s) unused, m = Split<axis = 1, num_outputs = 2>(c)",
    "gather": "m = Gather<axis = 1>(s, columns)",
    "pad": "p = Pad(s, pads) m = Slice(p, one, four, one)",
    "where": "c = Less(x, s) m = Where(c, s, x)",
    "compress": """c = Less(x, s) all = ReduceMin<keepdims = 0>(c, one)
             m = Compress<axis = 0>(s, all)""",
    "sequence": "q = SplitToSequence(s) m = ConcatFromSequence<axis = 0>(q)",
    "if": """n = Size(x) c = Less(four, n)
             m = If(c) <then_branch = a () => (float16[n, 3] p) { p = Mul(x, x) },
                        else_branch = b () => (float16[n, 3] q) { q = Identity(x) }>""",
    "into a loop": f"""n = Size(x)
             m = Loop(n, , s) <body = b {BODY} {{ on = Identity(go) w = Identity(v) }}>""",
    "out of a loop": f"""n = Size(x)
             m = Loop(n, , x) <body = b {BODY} {{ on = Identity(go) w = Max(v, s) }}>""",
    "scan": """m = Scan(s) <num_scan_inputs = 1,
                           body = b (float16[3] v) => (float16[3] w) { w = Identity(v) }>""",
}


@pytest.mark.parametrize("move", MOVES)
def test_moving_a_value_does_not_round_it(move):
    lists = {"zero": ints(0), "one": ints(1), "four": ints(4), "columns": ints(0, 1, 2)}
    [y] = run(f"s = Mul(x, x) {MOVES[move]} y = Sqrt(m)", pads=ints(0, 1, 0, 1), **lists)
    np.testing.assert_array_equal(y, LARGE, strict=True)


@pytest.mark.parametrize(
    "cast",
    [
        "wide = Cast<to = 1>(s) m = CastLike(wide, x)",
        "m = Cast<to = 1>(s)",
        "wide = Cast<to = 1>(x) t = Mul(wide, wide) m = Cast<to = 10>(t)",
    ],
)
def test_a_cast_rounds(cast):
    [y] = run(f"s = Mul(x, x) {cast} y = Sqrt(m)")
    assert np.isposinf(y).all()


def test_an_output_is_rounded_but_its_users_do_not_see_that():
    square, y = run("s = Mul(x, x) y = Sqrt(s)", "s y")
    assert square.dtype == HALF and np.isposinf(square).all()
    np.testing.assert_array_equal(y, LARGE, strict=True)


@pytest.mark.parametrize("write", ["Concat<axis = 0>(x, s)", "TensorScatter<axis = 1>(x, s)"])
def test_a_cache_is_read_as_it_is_stored(write):
    cache, y = run(f"s = Mul(x, x) c = {write} cache = Identity(c) y = Sqrt(c)", "cache y")
    assert np.isposinf(cache[-1]).all()
    assert_same(y, np.sqrt(cache))
