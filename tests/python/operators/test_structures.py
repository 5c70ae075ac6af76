"""A session compiles for each rank that occurs, and takes sequences, optionals and maps."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx_models import Input, Model, assert_same, ints, single, weights

import anyshape


def parsed(graph, opset=21):
    model = Model([])
    header = f'<ir_version: 10, opset_import: ["": {opset}, "ai.onnx.ml": 3]>'
    model.bytes = onnx.parser.parse_model(header + graph).SerializeToString()
    return model


def test_a_squeeze_without_axes_gives_each_rank():
    model = Model("s = Squeeze(x) y = Softmax(s)", x=Input("n 1 m 3"))
    model.check("n m", [(2, 5), (1, 5), (1, 1), (4, 1), (2, 5), (1, 7)])


def test_threads_share_the_variants():
    session = single("Squeeze", Input("n m")).session()

    def check(step):
        x = weights(1 + step % 2, 1 + step % 3)
        assert_same(session.run(None, {"a": x})[0], x.squeeze())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(200)))


def test_an_if_whose_branches_have_two_ranks():
    nodes = """
        n = Shape<end = 1>(x)  single = Equal(n, one)
        y = If(single) <then_branch = a () => (p) { p = Squeeze(x, zero) },
                        else_branch = b () => (q) { q = Identity(x) }>"""
    Model(nodes, x=Input("n 3"), one=ints(1), zero=ints(0)).check("n", [2, 1, 5, 1])


def test_an_input_without_a_rank():
    model = parsed("g (float[] x, float[2] b) => (float[] y) { y = Add(x, b) }")
    model.check_feeds(
        {"x": weights(*shape), "b": weights(2)} for shape in [(2,), (), (3, 4, 1), (5, 2)]
    )
    assert [port.name for port in model.session().get_inputs()] == ["x", "b"]


def test_a_sequence_of_any_length():
    model = parsed("g (seq(float[]) s) => (float[] y) { y = ConcatFromSequence<axis = 0>(s) }")
    model.check_feeds({"s": [weights(n, 2) for n in rows]} for rows in ([1], [3, 0, 2], [2, 2]))
    assert model.session().get_inputs()[0].type == "seq(tensor(float))"


def test_an_optional_may_be_left_out():
    graph = """g (optional(float[n]) o) => (float[] y) {
        has = OptionalHasElement(o)
        y = If(has) <then_branch = a () => (p) { p = OptionalGetElement(o) },
                     else_branch = b () => (q) { q = Constant<value_floats = [7.0]>() }> }"""
    parsed(graph).check_feeds([{}, {"o": weights(3)}, {"o": None}])


def test_an_initializer_that_is_an_input_may_be_overridden():
    model = parsed(
        "g (float[n] x, float[1] w) => (float[n] y) <float[1] w = {3}> { y = Mul(x, w) }"
    )
    model.check_feeds([{"x": weights(4)}, {"x": weights(2), "w": weights(1)}, {"x": weights(4)}])
    session = model.session()
    assert [port.name for port in session.get_inputs()] == ["x"]
    assert [port.name for port in session.get_overridable_initializers()] == ["w"]


def test_a_map_as_an_input():
    graph = """g (map(string, float) m) => (float[1, 3] y) {
        y = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b", "c"]>(m) }"""
    parsed(graph).check_feeds([{"m": {"c": 2.0, "a": 0.5}}, {"m": {"other": 1.0}}])
    graph = """g (map(int64, float) m) => (float[] y) {
        y = ai.onnx.ml.CastMap<map_form = "SPARSE", max_map = 4>(m) }"""
    parsed(graph).check_feeds([{"m": {3: 2.0, 0: 0.5}}])


def test_an_empty_batch_passes_a_reshape():
    nodes = "s = Shape<end = 1>(x) to = Concat<axis = 0>(s, rest) y = Reshape(x, to)"
    Model(nodes, x=Input("n m 4"), rest=ints(-1, 2)).check(
        "n m", [(2, 3), (0, 3), (1, 5)], lambda x: x.reshape(len(x), 2 * x.shape[1], 2)
    )


@pytest.mark.parametrize("pool", ["MaxPool", "AveragePool"])
def test_a_window_larger_than_its_input(pool):
    model = single(pool, Input("1 2 w"), kernel_shape=[3], strides=[2])
    model.check("w", [9, 2, 1, 4])


def test_a_stripped_module_says_why_it_cannot_change_a_rank(tmp_path):
    (tmp_path / "m.onnx").write_bytes(single("Squeeze", Input("n 3")).bytes)
    anyshape.compile(tmp_path / "m.onnx", tmp_path / "m.anyshape", strip=True)
    session = anyshape.InferenceSession(tmp_path / "m.anyshape")
    assert session.run(None, {"a": weights(2, 3)})[0].shape == (2, 3)
    with pytest.raises(anyshape.Error, match="Squeeze"):
        session.run(None, {"a": weights(1, 3)})


def test_a_scan_of_opset_8_with_lengths():
    graph = """g (int64[b] n, float[b, 2] s, float[b, t, 2] x) => (float[] last, float[] all) {
        last, all = Scan<num_scan_inputs = 1, directions = [1],
                         body = f (float[2] a, float[2] v) => (float[2] c, float[2] d) {
                           c = Add(a, v)  d = Neg(c) }>(n, s, x) }"""
    parsed(graph, 8).check_feeds([{"n": ints(4, 1, 2), "s": weights(3, 2), "x": weights(3, 4, 2)}])


def test_an_empty_batch_is_not_taken_for_a_change_of_rank():
    nodes = "y = Squeeze(x) s = Shape<end = 1>(x) to = Concat<axis = 0>(s, rest) z = Reshape(x, to)"
    session = Model(nodes, "y z", x=Input("n 4"), rest=ints(-1, 2)).session()
    for n in (3, 0, 1, 0):
        squeezed, split = session.run(None, {"x": (x := weights(n, 4))})
        assert_same(squeezed, x.squeeze())
        assert_same(split, x.reshape(n, 2, 2))


def test_a_reduction_takes_the_scalar_that_a_squeeze_leaves():
    Model(
        "s = Squeeze(x) y = ReduceMean<keepdims = 0>(s, last) z = ArgMax<axis = -1>(s)",
        "y z",
        x=Input("n m"),
        last=ints(-1),
    ).check("n m", [(2, 3), (1, 1), (1, 3)])


def test_pieces_of_length_1_can_give_sizes():
    """As in the loop that TorchScript's exporter writes for repeat_interleave."""
    nodes = """
        n = Shape(counts)  ones = ConstantOfShape<value = int64[1] {1}>(n)
        each = SplitToSequence(counts, ones)  rows = SplitToSequence(x, ones)
        none = SequenceEmpty<dtype = 1>()
        all = Loop(n, yes, none) <body = b (int64[1] i, bool go, seq(float[]) made)
                                        => (bool on, seq(float[]) more) {
            on = Identity(go)  count = SequenceAt(each, i)  row = SequenceAt(rows, i)
            shape = Concat<axis = 0>(count, width)  copies = Expand(row, shape)
            more = SequenceInsert(made, copies) }>
        y = ConcatFromSequence<axis = 0>(all)"""
    inputs = {"x": Input("n 3"), "counts": Input("n", np.int64, 0, 4)}
    Model(nodes, **inputs, yes=np.array(True), width=ints(3)).check("n", [5, 1, 12])


def test_a_loop_cuts_the_bounds_of_a_slice_out_of_a_list():
    """As in the export of embedding_bag."""
    nodes = """
        size = Size(offsets)  bags = Sub(size, unit)
        y = Loop(bags, yes) <body = b (int64 i, bool go) => (bool on, float[] sum) {
            on = Identity(go)  at = Unsqueeze(i, zero)  next = Add(at, one)  after = Add(next, one)
            start = Slice(offsets, at, next)  end = Slice(offsets, next, after)
            rows = Slice(x, start, end)  sum = ReduceSum<keepdims = 0>(rows, zero) }>"""
    numbers = {"yes": np.array(True), "unit": ints(1)[0], "zero": ints(0), "one": ints(1)}
    model = Model(nodes, x=Input("n 3"), offsets=Input("m", np.int64), **numbers)
    model.check_feeds(
        {"x": weights(99, 3), "offsets": o} for o in (ints(0, 2, 2, 9), np.arange(80))
    )
