"""Reductions, normalisations and products."""

import numpy as np
import pytest
from onnx_models import Input, ints, single, weights

SIZES = [(1, 1), (3, 17), (9, 2)]


@pytest.mark.parametrize("kind", ["Sum", "Mean", "Max", "Prod", "L1", "L2", "LogSumExp"])
@pytest.mark.parametrize(("axes", "keep"), [((0, 2), 1), ((-1,), 0)])
def test_reduce(kind, axes, keep):
    single(f"Reduce{kind}", Input("n 2 m"), ints(*axes), keepdims=keep).check("n m", SIZES)


def test_reducing_nothing_gives_the_identity():
    model = single("ReduceMax", Input("n m"), axes=[1], opset=13)
    model.check("n m", [(2, 0), (0, 2)], lambda a: a.max(1, keepdims=True, initial=-np.inf))


def test_log_sum_exp_does_not_overflow():
    model = single("ReduceLogSumExp", Input("n", low=-1000, high=1000), keepdims=0)
    model.check("n", [1, 30], lambda a: np.logaddexp.reduce(a))


@pytest.mark.parametrize("operator", ["ArgMax", "ArgMin"])
@pytest.mark.parametrize("last", [0, 1])
def test_arguments_break_ties(operator, last):
    single(operator, Input("n m", np.int32), axis=1, select_last_index=last).check("n m", SIZES)


def test_cumulative_sum():
    model = single("CumSum", Input("n m"), np.int64(1), exclusive=1, reverse=1)
    model.check("n m", [(2, 0), *SIZES])


@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("opset", [11, 13])
def test_softmax_changed_its_rows_in_opset_13(operator, opset):
    model = single(operator, Input("n m 3", low=-200, high=200), axis=1, opset=opset)
    model.check("n m", [(0, 2), *SIZES])


def test_layer_normalization():
    model = single(
        "LayerNormalization", Input("n m 5"), Input("m 5"), Input("m 5"), axis=1, outputs=3
    )
    model.check("n m", SIZES)


def test_rms_normalization():
    single("RMSNormalization", Input("n m"), Input("m"), opset=23).check("n m", SIZES)


def test_normalizations_by_channel():
    x, scale, bias = Input("n 6 m 3"), weights(6), weights(6, low=-2)
    single("InstanceNormalization", x, scale, bias).check("n m", SIZES)
    single("GroupNormalization", x, scale, bias, num_groups=2).check("n m", SIZES)
    single("BatchNormalization", x, scale, bias, scale, weights(6, low=0.1)).check("n m", SIZES)
    single("LRN", x, size=3, alpha=0.5).check("n m", SIZES)


@pytest.mark.parametrize(
    ("a", "b"), [("k", "k"), ("m k", "k"), ("k", "p k m"), ("p 1 m k", "2 k 3"), ("p m k", "q k 3")]
)
def test_matmul_broadcasts(a, b):
    sizes = [(1, 1, 1, 1), (3, 1, 5, 7), (1, 3, 2, 0), (2, 2, 0, 3)]
    single("MatMul", Input(a), Input(b)).check("p q m k", sizes, lambda a, b: a @ b)


def test_gemm():
    model = single(
        "Gemm", Input("k m"), weights(4, 5), Input("p 4"), transA=1, transB=1, alpha=0.5, beta=2.0
    )
    model.check("k m p", [(5, 1, 1), (5, 7, 1), (5, 7, 7)])


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("...ij,...jk->...ik", ["n m 3", "1 3 n"]),
        ("ii", ["n n"]),
        ("ba", ["n m"]),
        ("ab,bc,cd->da", ["n m", "m 3", "3 2"]),
    ],
)
def test_einsum(equation, shapes):
    model = single("Einsum", *map(Input, shapes), equation=equation)
    model.check("n m", SIZES, lambda **feed: np.einsum(equation, *feed.values()))


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("operator", ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
def test_losses(operator, reduction):
    operands = Input("n 5 d"), Input("n d", np.int64, -1.9, 5), weights(5, low=0.1)
    model = single(operator, *operands, reduction=reduction, ignore_index=-1)
    model.check("n d", [(1, 3), (7, 19)])


def test_determinants_of_any_order():
    sizes = [(0, 2), (2, 0), (1, 1), (3, 2), (5, 11)]
    single("Det", Input("b n n")).check("b n", sizes, lambda a: np.linalg.det(a))


def test_a_singular_matrix_has_a_determinant_of_zero():
    matrices = np.array([[[0, 1], [0, 2]], [[0, 1], [1, 0]]], np.float32)
    assert single("Det", Input("b 2 2")).session().run(None, {"a": matrices})[0].tolist() == [0, -1]


def test_batch_normalization_while_training():
    parameters = [weights(3, low=low) for low in (-1, -2, -3, 0)]
    model = single("BatchNormalization", Input("n 3 w"), *parameters, outputs=3, training_mode=1)
    model.check("n w", [(1, 4), (5, 19)])


def test_reverse_sequence():
    model = single("ReverseSequence", Input("t b 3"), Input("b", np.int64, 0, 5))
    model.check("t b", [(4, 1), (9, 7)])


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.int64])
def test_products_of_wide_types(dtype):
    sizes = [(1, 1, 1), (0, 3, 2), (7, 50, 21), (40, 300, 9)]
    left, right = Input("2 m k", dtype, -900, 900), Input("k n", dtype, -900, 900)
    single("MatMul", left, right).check("m k n", sizes)
    single("MatMul", left, Input("2 k n", dtype, -900, 900)).check("m k n", sizes)
