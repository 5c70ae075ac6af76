"""Branches, loops and sequences that only the run decides."""

import itertools

import numpy as np
import onnx.parser
import pytest
from onnx_models import Input, Model, assert_same, floats, ints, weights

import anyshape
import anyshape.backend

FLAG = Input("", np.bool_)
COUNT = Input("", np.int64)


def check_flags(model, flags, sizes):
    """Compares with ONNX Runtime for each setting of `flags` at each of `sizes` for n."""
    model.check_feeds(
        model.feed(n=n) | dict(zip(flags, map(np.array, setting), strict=True))
        for setting in itertools.product([False, True], repeat=len(flags))
        for n in sizes
    )


def check_iterations(model, iterations, sizes):
    model.check_feeds(
        model.feed(n=n) | {"iterations": np.array(t)} for t in iterations for n in sizes
    )


def test_nested_branches_capture_values_and_differ_in_length():
    model = Model(
        """e = Exp(x)
           y = If(a) <then_branch = t () => (r) {
             r = If(b) <then_branch = u () => (p) { p = Concat<axis = 0>(x, e) },
                        else_branch = v () => (q) { q = Identity(e) }>
           }, else_branch = w () => (s) { s = ReduceSum(x, zero) }>
           z = Neg(y)""",
        "y z",
        x=Input("n 3"),
        a=FLAG,
        b=FLAG,
        zero=ints(0),
    )
    check_flags(model, "ab", [0, 1, 5])


def test_a_branch_on_a_size_requires_nothing_of_other_runs():
    model = Model(
        """n = Size(x) is_long = Greater(n, five)
           y = If(is_long) <then_branch = t () => (r) { m = Reshape(x, rows) r = Reshape(m, flat) },
                            else_branch = e () => (s) { s = Neg(x) }>""",
        x=Input("n"),
        five=np.int64(5),
        rows=ints(4, -1),
        flat=ints(-1),
    )
    model.check("n", [0, 3, 8, 12])
    with pytest.raises(anyshape.Error, match="cannot reshape 7 elements into a multiple of 4"):
        model.session().run(None, model.feed(n=7))


def test_an_invalid_branch_fails_only_the_runs_that_take_it():
    model = Model(
        """y = If(a) <then_branch = t () => (r) { r = Add(x, three) },
                      else_branch = e () => (s) { s = Neg(x) }>""",
        x=Input("2"),
        a=FLAG,
        three=floats(1, 2, 3),
    )
    session = model.session()
    assert_same(session.run(None, {"x": floats(1, 2), "a": np.array(False)})[0], floats(-1, -2))
    with pytest.raises(anyshape.Error, match=r"\(Add\): sizes 2 and 3 do not broadcast"):
        session.run(None, {"x": floats(1, 2), "a": np.array(True)})


@pytest.mark.parametrize(("order", "works", "fails"), [("[1, 0]", 1, 2), ("[2, 1, 0]", 2, 1)])
def test_of_branches_that_differ_in_rank_the_users_choose(order, works, fails):
    model = Model(
        f"""last = Shape<start = 2>(x) is_one = Equal(last, one)
            v = If(is_one) <then_branch = t () => (r) {{ r = Squeeze(x, two) }},
                            else_branch = e () => (s) {{ s = Identity(x) }}>
            y = Transpose<perm = {order}>(v)""",
        x=Input("2 3 n"),
        one=ints(1),
        two=ints(2),
    )
    model.check("n", [works], lambda x: (x[..., 0] if works == 1 else x).T)
    with pytest.raises(anyshape.Error):
        model.session().run(None, model.feed(n=fails))


def test_a_rank_that_data_decides_is_compiled_for_each_value_but_not_ahead_of_time(tmp_path):
    model = Model(
        """y = If(a) <then_branch = t () => (r) { r = ReduceSum<keepdims = 0>(x) },
                      else_branch = e () => (s) { s = Identity(x) }>""",
        x=Input("2"),
        a=FLAG,
    )
    with pytest.raises(anyshape.Error, match="fix the input 'a' with --const"):
        anyshape.compile(model.bytes, tmp_path / "model.anyshape")
    session = model.session()
    for flag, expected in ((True, 3), (False, [1, 2])):
        assert session.run(None, {"x": [1.0, 2.0], "a": flag})[0].tolist() == expected


def test_carried_values_change_all_at_once():
    model = Model(
        """p, q, f, g, seen = Loop(iterations, , a, b, a, b)
            <body = c (int64 i, bool go, u, v, s, t)
               => (bool on, u2, v2, s2, t2, old) {
             on = Identity(go) u2 = Identity(v) v2 = Identity(u)
             s2 = Identity(t) t2 = Add(s, t) old = Neg(s)
           }>""",
        "p q f g seen",
        a=Input("n"),
        b=Input("n"),
        iterations=COUNT,
    )
    check_iterations(model, [1, 2, 7], [1, 19])
    feed = model.feed(n=4) | {"iterations": np.array(0)}
    p, q, _, _, seen = model.session().run(None, feed)
    assert_same(np.stack([p, q]), np.stack([feed["a"], feed["b"]]))
    assert seen.shape == (0, 4)


def test_a_loop_ends_by_its_data_and_what_it_carries_grows():
    model = Model(
        """y, sums = Loop(iterations, yes, x)
            <body = c (int64 i, bool go, v) => (bool on, next, total) {
             a = Abs(v) next = Concat<axis = 0>(v, a)
             total = ReduceSum<keepdims = 0>(a) on = Less(total, limit)
           }>""",
        "y sums",
        x=Input("n 2"),
        iterations=COUNT,
        yes=np.array(True),
        limit=np.float32(200),
    )
    check_iterations(model, [1, 3, 2**63 - 1], [1, 5])


def test_a_carried_matrix_grows_along_its_rows():
    model = Model(
        """y = Loop(iterations, , x) <body = c (int64 i, bool go, v) => (bool on, next) {
             on = Identity(go) less = Neg(v) next = Concat<axis = 1>(v, less)
           }>""",
        x=Input("3 n"),
        iterations=COUNT,
    )
    check_iterations(model, [0, 3], [1, 2])


def test_a_loop_multiplies_by_a_weight_and_holds_another_loop():
    model = Model(
        """wt = Transpose(w)
           y = Loop(iterations, , x) <body = c (int64 i, bool go, h) => (bool on, next) {
             on = Identity(go)
             next = Loop(i, , h) <body = d (int64 j, bool go2, g) => (bool on2, g2) {
               on2 = Identity(go2) m = MatMul(g, wt) g2 = Tanh(m)
             }>
           }>""",
        x=Input("n 160"),
        w=weights(160, 160) / 12,
        iterations=COUNT,
    )
    check_iterations(model, [0, 4], [1, 7])


def test_a_long_constant_loop_reads_rows_by_its_iteration():
    model = Model(
        """y, all = Loop(iterations, , start) <body = c (int64 i, bool go, total)
               => (bool on, next, seen) {
             on = Identity(go) row = Gather(x, i) next = Add(total, row) seen = Identity(next)
           }>""",
        "y all",
        x=Input("300 n"),
        start=Input("n"),
        iterations=np.int64(300),
    )
    model.check("n", [1, 6])


def test_scan_follows_its_axes_and_directions():
    model = Model(
        """y, all = Scan<num_scan_inputs = 2, scan_input_axes = [0, -1],
                         scan_input_directions = [0, 1], scan_output_axes = [1],
                         scan_output_directions = [1], body = c (s, u, v) => (next, seen) {
             p = Mul(u, v) next = Add(s, p) seen = Sub(next, u)
           }>(start, a, b)""",
        "y all",
        start=Input("m"),
        a=Input("n m"),
        b=Input("m n"),
    )
    model.check("n m", [(1, 1), (6, 3)])


@pytest.mark.parametrize(
    ("piece", "joining"),
    [
        ("f = Cast<to = 1>(i) piece = Mul(x, f)", "axis = 1"),
        ("f = Cast<to = 1>(i) piece = Mul(x, f)", "axis = -1, new_axis = 1"),
        ("end = Unsqueeze(i, zero) piece = Slice(x, zero, end, one)", "axis = 1"),
    ],
)
def test_a_loop_grows_a_sequence(piece, joining):
    model = Model(
        f"""first = SequenceConstruct(x)
            all = Loop(iterations, , first) <body = c (int64 i, bool go, s) => (bool on, more) {{
              on = Identity(go) {piece} more = SequenceInsert(s, piece)
            }}>
            y = ConcatFromSequence<{joining}>(all)
            length = SequenceLength(all) last = SequenceAt(all, minus)""",
        "y length last",
        x=Input("n 3"),
        iterations=COUNT,
        zero=ints(0),
        one=ints(1),
        minus=np.int64(-1),
    )
    check_iterations(model, [0, 1, 5], [2])


@pytest.mark.parametrize("split", ["<keepdims = 0>(x)", "(x, two)"])
def test_a_sequence_is_as_long_as_an_axis(split):
    model = Model(
        f"""pieces = SplitToSequence{split} length = SequenceLength(pieces)
            y = Loop(length, , start) <body = c (int64 i, bool go, total) => (bool on, next) {{
              on = Identity(go) piece = SequenceAt(pieces, i)
              most = ReduceMax<keepdims = 0>(piece) next = Add(total, most)
            }}>""",
        x=Input("n 3"),
        start=np.float32(1),
        two=np.int64(2),
    )
    model.check("n", [1, 4, 5])


def test_a_fixed_axis_splits_into_more_equal_pieces_than_a_list_holds():
    model = Model(
        "pieces = SplitToSequence(x, two) last = SequenceAt(pieces, minus) y = Add(last, z)",
        x=Input("8200 3"),
        z=Input("n 1 1"),
        two=np.int64(2),
        minus=np.int64(-1),
    )
    model.check("n", [2])


def test_lists_and_optionals_pass_through_maps_and_branches():
    model = Model(
        """both = SequenceConstruct(x, z)
           mapped = SequenceMap<body = m (e, k) => (r) { r = Mul(e, k) }>(both, two)
           chosen = If(a) <then_branch = t () => (p) { p = Identity(mapped) },
                           else_branch = e () => (q) { q = SequenceConstruct(z, x) }>
           held = Optional(chosen) has = OptionalHasElement(held) list = OptionalGetElement(held)
           y = SequenceAt(list, position)""",
        "y has",
        x=Input("n"),
        z=Input("2"),
        a=FLAG,
        position=COUNT,
        two=np.float32(2),
    )
    session = model.session()
    for a in (True, False):
        for position in range(-2, 2):
            feed = model.feed(n=3) | {"a": np.array(a), "position": np.array(position)}
            y, has = session.run(None, feed)
            assert_same(
                y, ([2 * feed["x"], 2 * feed["z"]] if a else [feed["z"], feed["x"]])[position]
            )
            assert has
    with pytest.raises(anyshape.Error, match="position 2 is outside a sequence of 2"):
        session.run(None, feed | {"position": np.array(2)})


def test_sequences_and_empty_optionals_are_outputs():
    model = Model(
        "pieces = SplitToSequence(x, two) nothing = Optional() y = Neg(x)",
        "pieces nothing y",
        x=Input("n 3"),
        two=np.int64(2),
    )
    session = model.session()
    assert [port.type for port in session.get_outputs()][::2] == [
        "seq(tensor(float))",
        "tensor(float)",
    ]
    for n in (0, 5):
        feed = model.feed(n=n)
        pieces, nothing, _ = session.run(None, feed)
        assert nothing is None
        assert [p.tolist() for p in pieces] == [
            feed["x"][i : i + 2].tolist() for i in range(0, n, 2)
        ]


def test_the_backend_takes_sequences_of_any_length():
    model = onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["" : 21]>
           g (seq(float[n]) s) => (float[m] y) { y = ConcatFromSequence<axis = 0>(s) }"""
    )
    prepared = anyshape.backend.prepare(model)
    for parts in ([floats(1, 2)], [floats(1), floats(), floats(2, 3)], [floats(4)]):
        assert_same(prepared.run([parts])[0], np.concatenate(parts))


@pytest.mark.parametrize("iterations", [np.int64(3), COUNT])
def test_each_iteration_draws_other_random_numbers(iterations):
    model = Model(
        """y = Loop(iterations) <body = c (int64 i, bool go) => (bool on, drawn) {
             on = Identity(go) drawn = RandomUniform<shape = [4], seed = 1.0>()
           }>""",
        iterations=iterations,
    )
    (drawn,) = model.session().run(None, {name: np.array(3) for name in model.inputs})
    assert len(np.unique(drawn)) == 12
