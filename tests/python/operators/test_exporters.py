"""What exporters and old converters write beside the current specification."""

import math

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_models import Input, Model, assert_same, floats, ints, single, weights

import anyshape

IMAGE = Input("n 3 h w")
IMAGES = [(1, 5, 6), (2, 9, 17)]


@pytest.mark.parametrize(
    ("name", "operands", "attributes"),
    [
        ("Affine", [], {"alpha": 0.5, "beta": 2.0}),
        ("Crop", [], {"border": [1, 2, 0, 1]}),
        ("Crop", [], {"border": [1, 2, 0, 0], "scale": [2, 3]}),
        ("DynamicSlice", [ints(1, 0), ints(3, -1), ints(2, 3)], {}),
        ("ImageScaler", [], {"scale": 0.5, "bias": [1.0, 2.0, 3.0]}),
        ("MeanVarianceNormalization", [], {"across_channels": 1, "normalize_variance": 1}),
        ("MeanVarianceNormalization", [], {"across_channels": 0, "normalize_variance": 0}),
        ("ParametricSoftplus", [], {"alpha": 0.5, "beta": 2.0}),
        ("Scale", [], {"scale": 3.0}),
        ("ScaledTanh", [], {"alpha": 0.5, "beta": 2.0}),
    ],
)
def test_once_experimental(name, operands, attributes):
    single(name, IMAGE, *operands, opset=8, **attributes).check("n h w", IMAGES)


def test_early_opsets():
    nodes = "c = Conv(x, k) r = Reshape<shape = [0, -1]>(c) y = Softmax(r)"
    Model(nodes, opset=4, x=IMAGE, k=weights(2, 3, 3, 3)).check("n h w", IMAGES)


def test_an_early_broadcast_is_refused_and_not_misread():
    with pytest.raises(anyshape.Error, match="attribute 'axis' is not supported in opset 6"):
        single("Add", Input("n 3 3"), weights(3), opset=6, axis=1, broadcast=1).session()


def test_batch_normalization_of_each_cell():
    parameters = [weights(3, 4, low=low) for low in (-1, -2, -3, 0.1)]
    single("BatchNormalization", Input("n 3 4"), *parameters, opset=8, spatial=0).check("n", [1, 5])


def test_stft_of_a_signal_without_its_last_axis():
    single("STFT", Input("b s"), np.int64(4), weights(16)).check("b s", [(1, 16), (2, 75)])


def test_resized_integers_are_rounded_and_saturated():
    def resize(dtype):
        scales = floats(1, 1, 2, 2)
        return single("Resize", Input("1 1 h w", dtype, 0, 256), None, scales, mode="cubic")

    feed = resize(np.uint8).feed(h=5, w=9)
    (got,) = resize(np.uint8).session().run(None, feed)
    (real,) = resize(np.float32).session().run(None, {"a": feed["a"].astype(np.float32)})
    assert real.min() < -1 and real.max() > 256
    assert_same(got, real.round().clip(0, 255).astype(np.uint8))


def test_a_size_is_rounded_as_floats_round():
    nodes = """
        s = Shape(x)  f = Cast<to = 1>(s)  m = Mul(f, rate)  d = Div(m, hop)  c = Ceil(d)
        n = Cast<to = 7>(c)  y = Slice(x, zero, n)"""
    model = Model(nodes, x=Input("n"), rate=floats(16000), hop=floats(44100), zero=ints(0))
    model.check("n", [1, 441, 2210, 441 * 2999])


def with_sparse_weights(indices: np.ndarray) -> onnx.ModelProto:
    model = onnx.load_from_string(Model("y = MatMul(x, w)", x=Input("n 3")).bytes)
    tensors = numpy_helper.from_array(floats(1, 2, 3), "w"), numpy_helper.from_array(indices)
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*tensors, [3, 4]))
    return model


@pytest.mark.parametrize("indices", [ints(1, 6, 8), ints(0, 1, 1, 2, 2, 0).reshape(3, 2)])
def test_a_sparse_initializer(indices, tmp_path):
    path = tmp_path / "sparse.anyshape"
    anyshape.compile(with_sparse_weights(indices).SerializeToString(), path, ["cpu"])
    (y,) = anyshape.InferenceSession(path, device="cpu").run(None, {"x": np.eye(3, dtype="f")})
    assert y.tolist() == [[0, 1, 0, 0], [0, 0, 2, 0], [3, 0, 0, 0]]


def test_a_sparse_index_outside_its_tensor_is_an_error():
    model = with_sparse_weights(ints(1, 6, 12)).SerializeToString()
    with pytest.raises(anyshape.Error, match="'w'"):
        anyshape.InferenceSession(model).run(None, {"x": np.eye(3, dtype="f")})


def looped(body: str, before: str, after: str, **operands) -> Model:
    """A Loop over the rows of `x`, whose `body` makes `next` from `state` and `row`."""
    nodes = f"""
        s = Shape(x)  n = Gather(s, zero)  {before}
        last = Loop(n, yes, first) <body = g (int64 i, bool go, state) => (bool more, next) {{
            row = Gather(x, i)  more = Identity(go)  {body} }}>
        {after}"""
    constants = {"zero": np.int64(0), "back": np.int64(-1), "yes": np.True_, "none": np.float32(0)}
    return Model(nodes, x=Input("n w"), **constants, **operands)


TABLES = [(1, 1), (2, 3), (19, 4)]
ONE_ROW = "r = Gather(x, zero)  first = SequenceConstruct(r)"
JOIN = "y = ConcatFromSequence<axis = 0>(last)"


@pytest.mark.parametrize("grown", ["Add(old, row)", "Concat<axis = 0>(old, row)"])
def test_a_loop_reads_the_list_that_it_lengthens(grown):
    body = f"old = SequenceAt(state, back)  new = {grown}  next = SequenceInsert(state, new)"
    looped(body, ONE_ROW, JOIN).check("n w", TABLES)


@pytest.mark.parametrize("appends", ["then", "else"])
def test_a_loop_appends_under_an_if(appends):
    other = "else" if appends == "then" else "then"
    body = f"""
        sum = ReduceSum<keepdims = 0>(row)  is = Greater(sum, none)
        next = If(is) <{other}_branch = a () => (same) {{ same = Identity(state) }},
            {appends}_branch = b () => (longer) {{
                keep = Greater(row, none)  kept = Compress(row, keep)
                longer = SequenceInsert(state, kept) }}>"""
    looped(body, ONE_ROW, JOIN).check("n w", TABLES)


def test_a_carried_value_gains_a_rank():
    model = looped("next = Add(state, row)", "first = Identity(none)", "y = Identity(last)")
    model.check("n w", TABLES, lambda x: x.sum(0))
    with pytest.raises(anyshape.Error, match="must iterate at least once"):
        model.session().run(None, model.feed(n=0, w=2))


def test_a_loop_whose_carried_value_gains_a_rank_scans_every_iteration():
    nodes = """
        s = Shape(x)  n = Gather(s, zero)
        last, y = Loop(n, yes, none) <body = g (int64 i, bool go, sum) => (bool more, next, out) {
            row = Gather(x, i)  more = Identity(go)  next = Add(sum, row)
            out = Identity(next) }>"""
    model = Model(nodes, x=Input("n w"), zero=np.int64(0), yes=np.True_, none=np.float32(0))
    model.check("n w", TABLES, lambda x: x.cumsum(0))


def test_a_split_into_as_many_pieces_as_the_run_says():
    nodes = "list = SplitToSequence<axis = 1>(x, lengths)  y = SequenceAt(list, at)"
    model = Model(nodes, x=Input("2 n"), lengths=Input("k", np.int64), at=Input("", np.int64))
    feed = model.feed(n=6, k=4) | {"lengths": ints(1, 0, 3, 2)}
    model.check_feeds(feed | {"at": np.array(at)} for at in range(4))
    for lengths, message in [(ints(1, 2), "add up to 3, not 6"), (ints(5, 2), "a piece of 2 at 5")]:
        with pytest.raises(anyshape.Error, match=message):
            model.session().run(None, feed | {"lengths": lengths, "at": np.array(0)})


def test_batch_normalization_in_training_before_opset_14():
    parameters = weights(3), weights(3, low=0), weights(3, low=-2), weights(3, low=0.5)
    single("BatchNormalization", Input("n 3 w"), *parameters, outputs=5, opset=9).check(
        "n w", [(2, 5)]
    )


@pytest.mark.parametrize("name", ["Erf", "Gelu", "Asin", "Acos", "Atan"])
def test_functions_of_doubles(name):
    exact = {"Erf": math.erf, "Gelu": lambda x: x * math.erfc(-x / math.sqrt(2)) / 2}
    function = exact.get(name) or getattr(math, name.lower())
    x = np.linspace(-1, 1, 2001) * (1 if name in ("Asin", "Acos") else 7)
    (y,) = single(name, Input("n", np.float64)).session().run(None, {"a": x})
    np.testing.assert_allclose(y, list(map(function, x)), rtol=1e-13, atol=1e-15)


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER"])
def test_a_transposed_convolution_with_a_stride_beyond_its_kernel(mode):
    model = single(
        "ConvTranspose", Input("1 1 w"), np.ones((1, 1, 1), np.float32), strides=[2], auto_pad=mode
    )
    (y,) = model.session().run(None, {"a": np.float32([[[1, 2]]])})
    assert y.shape == (1, 1, 4) and y[y != 0].tolist() == [1, 2]
