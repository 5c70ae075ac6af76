"""Operators that move data, and shape subgraphs, at sizes that are known only at run time."""

import numpy as np
import pytest
from onnx_models import Input, Model, floats, ints, single, weights

import anyshape

MOST, LEAST = 2**63 - 1, -(2**63)


@pytest.mark.parametrize(
    ("start", "end", "step"),
    [
        (1, MOST, 1),
        (0, -1, 1),
        (-3, 2**31 - 1, 2),
        (LEAST, 4, 3),
        (5, 2, 1),
        (-1, LEAST, -1),
        (MOST, 1, -2),
        (3, -5, -1),
    ],
)
def test_slice_clamps_its_bounds(start, end, step):
    model = single("Slice", Input("2 n"), ints(start), ints(end), ints(-1), ints(step))
    model.check("n", [0, 1, 2, 4, 9], lambda a: a[:, start:end:step])


def test_slice_bounds_come_from_another_shape():
    model = Model(
        "m = Shape(other) back = Neg(m) y = Slice(x, back, end)",
        x=Input("n"),
        other=Input("m"),
        end=ints(MOST),
    )
    model.check("n m", [(5, 0), (5, 2), (5, 5), (5, 9), (0, 1)])


@pytest.mark.parametrize("target", [(0, -1), (-1, 2), (0, 0, 2, 3), (-1,), (3, -1, 2)])
def test_reshape(target):
    single("Reshape", Input("n m 6"), ints(*target)).check("n m", [(1, 1), (3, 5)])


def test_reshape_keeps_an_empty_batch():
    single("Reshape", Input("n 6"), ints(0, 2, 3)).check("n", [0, 1, 5])


def test_reshape_checks_divisibility():
    model = single("Reshape", Input("n m"), ints(-1, 4))
    model.check("n m", [(2, 6), (1, 4), (0, 3)])
    with pytest.raises(anyshape.Error, match="cannot reshape 15 elements into a multiple of 4"):
        model.session().run(None, model.feed(n=3, m=5))


def test_expand_to_a_shape_with_minus_one_replaced():
    model = Model(
        """n = Shape(other) asked = Concat<axis = 0>(n, minus, three)
           keeps = Equal(asked, minus) shape = Where(keeps, one, asked) y = Expand(x, shape)""",
        x=Input("p m 1"),
        other=Input("n"),
        minus=ints(-1),
        one=ints(1),
        three=ints(3),
    )
    model.check("p m n", [(1, 2, 5), (4, 3, 4), (4, 0, 1), (1, 1, 0)])


def test_shape_arithmetic_is_an_output():
    model = Model(
        """s = Shape(x) less = Sub(s, five) q = Div(less, three) r = Mod(less, three)
           narrow = Cast<to = 6>(s) total = ReduceProd(narrow) is_big = Greater(s, five)
           real = Cast<to = 1>(s) root = Sqrt(real) y = Mul(x, root)""",
        "q r total is_big y",
        x=Input("n 2"),
        five=ints(5),
        three=ints(3),
    )
    model.check("n", [0, 1, 5, 13])


def test_sizes_computed_in_floats():
    model = Model(
        """s = Shape(x) real = Cast<to = 1>(s) part = Div(real, three) whole = Ceil(part)
           more = Mul(whole, factor) size = Cast<to = 7>(more) y = ConstantOfShape(size)""",
        x=Input("n"),
        three=floats(3),
        factor=floats(1.5),
    )
    model.check("n", [0, 1, 3, 7, 100])


@pytest.mark.parametrize("step", [1, 3, -2])
def test_range_between_sizes(step):
    model = Model(
        "start = Size(a) limit = Size(b) y = Range(start, limit, step)",
        a=Input("p"),
        b=Input("q"),
        step=np.int64(step),
    )
    model.check("p q", [(0, 0), (2, 9), (9, 2)])


def test_concat_and_split():
    single("Concat", Input("n p"), Input("m q"), axis=1).check(
        "n m p q", [(2, 2, 0, 3), (1, 1, 4, 1)]
    )
    single("Split", Input("n 2"), outputs=3, num_outputs=3).check("n", [3, 7, 11])
    single("Split", Input("n 2"), outputs=2, opset=13).check("n", [0, 2, 10])


def test_an_input_is_as_long_as_two_others_together():
    model = Model(
        "joined = Concat<axis = 0>(past, new) y = MatMul(mask, joined)",
        past=Input("past 3"),
        new=Input("new 3"),
        mask=Input("2 total"),
    )
    model.check("past new total", [(0, 4, 4), (6, 1, 7)])
    with pytest.raises(anyshape.Error, match="rows of length 6 by columns of length 7"):
        model.session().run(None, model.feed(past=6, new=1, total=6))


def test_tile():
    single("Tile", Input("n m"), ints(2, 3)).check("n m", [(0, 2), (1, 1), (3, 5)])


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_depth_to_space(mode):
    model = single("DepthToSpace", Input("n c h 3"), blocksize=2, mode=mode)
    model.check("n c h", [(1, 4, 1), (2, 12, 3)])


def test_space_to_depth():
    single("SpaceToDepth", Input("1 c h w"), blocksize=2).check("c h w", [(1, 2, 2), (3, 4, 10)])


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pad(mode):
    model = single("Pad", Input("n m"), ints(0, 3, 2, 1), mode=mode)
    sizes = [(1, 1), (2, 3), (5, 9)]
    model.check("n m", sizes, lambda a: np.pad(a, [(0, 2), (3, 1)], mode))


def test_pad_crops_and_takes_a_run_time_value():
    single("Pad", Input("n m"), ints(-1, 2, 1, -2), Input("")).check("n m", [(2, 3), (4, 7)])
    single("Pad", Input("n"), ints(2, -2), mode="edge").check("n", [3, 8])


def test_gathers():
    indices = Input("k 2", np.int64, -3.9, 2.9)
    single("Gather", Input("2 n"), indices, axis=1).check("n k", [(3, 0), (3, 1), (8, 5), (0, 0)])
    single("Gather", Input("n 2"), np.int64(-2)).check("n", [2, 5])
    single("GatherElements", Input("n 2"), indices).check("n k", [(3, 1), (4, 7)])
    single("GatherND", Input("n n 2"), indices).check("n k", [(3, 1), (4, 7)])


@pytest.mark.parametrize(("rows", "message"), [(2, "index 2 is outside"), (0, "table of 0 rows")])
def test_gather_reports_bad_indices(rows, message):
    session = single("Gather", Input("n"), Input("k", np.int64)).session()
    with pytest.raises(anyshape.Error, match=message):
        session.run(None, {"a": np.zeros(rows, np.float32), "b": ints(0, 2)})


def test_a_position_table_bounds_the_length():
    model = Model(
        "n = Shape<end = 1>(x) rows = Slice(table, zero, n) y = Add(x, rows)",
        x=Input("n 3"),
        table=weights(8, 3),
        zero=ints(0),
    )
    model.check("n", [0, 1, 8])
    with pytest.raises(
        anyshape.Error, match="size of 9 does not broadcast with a slice of at most 8"
    ):
        model.session().run(None, model.feed(n=9))


def test_a_slice_of_one_row_still_broadcasts():
    model = Model(
        "first = Slice(x, zero, one) y = Sub(x, first)", x=Input("n 3"), zero=ints(0), one=ints(1)
    )
    model.check("n", [0, 1, 5])


def test_triangles_and_one_hot():
    single("Trilu", Input("n m"), np.int64(1), upper=0).check("n m", [(0, 2), (1, 1), (4, 7)])
    single("EyeLike", Input("n m"), k=-1).check("n m", [(1, 1), (4, 7)])
    hot = single("OneHot", Input("n", np.int64, -6, 6), np.int64(4), floats(2, 5), axis=0)
    hot.check("n", [1, 9])


def test_a_decided_if_is_folded_and_a_short_loop_unrolled():
    model = Model(
        """s = Shape(x) rank = Size(s) is_matrix = Equal(rank, two)
           start = If(is_matrix) <then_branch = a () => (t) { t = Transpose(x) },
                                  else_branch = b () => (e) { e = Identity(x) }>
           y, all = Loop(two, , start) <body = c (int64 i, bool go, v) => (bool on, next, seen) {
             on = Identity(go) next = Concat<axis = 0>(v, start) seen = Neg(start)
           }>""",
        "y all",
        x=Input("n 3"),
        two=np.int64(2),
    )
    model.check("n", [1, 4])


def test_sequences_of_known_length():
    model = Model(
        """parts = SplitToSequence<axis = 1, keepdims = 0>(x) last = SequenceAt(parts, minus)
           more = SequenceInsert(parts, last, minus)
           y = ConcatFromSequence<axis = 0, new_axis = 1>(more)""",
        x=Input("n 3"),
        minus=np.int64(-1),
    )
    model.check("n", [1, 4])


def test_run_time_structure_names_the_input_to_fix(tmp_path):
    model = Model(
        """s = SplitToSequence(a) rest = SequenceErase(s, b)
           y = ConcatFromSequence<axis = 0>(rest)""",
        a=Input("2 n"),
        b=Input("", np.int64),
    )
    with pytest.raises(anyshape.Error, match="fix the input 'b' with --const") as caught:
        anyshape.compile(model.bytes, tmp_path / "model.anyshape")
    assert caught.value.code == "unsupported"
    (got,) = model.session(consts={"b": np.int64(0)}).run(None, {"a": np.eye(2, dtype="f")})
    assert got.tolist() == [[0, 1]]


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int64])
def test_a_large_transpose(dtype):
    model = single("Transpose", Input("m b n", dtype, 0, 200), perm=[1, 2, 0])
    model.check("m b n", [(0, 1, 3), (1, 1, 1), (64, 2, 128), (131, 2, 77)])
