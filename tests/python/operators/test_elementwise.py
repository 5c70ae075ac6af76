import math

import numpy as np
import pytest
from onnx_models import Input, Model, assert_same, floats, ints, single

import anyshape

WIDE = floats(0, 1e-20, 1e-5, 0.01, 0.3, 0.5, 0.9, 0.999, 1, 1.001, 2, 3, 20, 89, 200, 1e5, 1e30)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@pytest.mark.parametrize(
    ("operator", "reference"),
    [
        ("Acos", np.arccos),
        ("Acosh", np.arccosh),
        ("Asin", np.arcsin),
        ("Asinh", np.arcsinh),
        ("Atan", np.arctan),
        ("Atanh", np.arctanh),
        ("Cosh", np.cosh),
        ("Sinh", np.sinh),
        ("Sigmoid", sigmoid),
        ("Softplus", lambda x: np.logaddexp(x, 0)),
        ("Mish", lambda x: x * np.tanh(np.logaddexp(x, 0))),
        ("Sign", np.sign),
    ],
)
def test_composed_functions_are_accurate_from_tiny_to_huge(operator, reference):
    x = np.concatenate([WIDE, -WIDE, floats(np.inf, np.nan)])
    with np.errstate(all="ignore"):
        wanted = reference(x.astype(np.float64)).astype(np.float32)
    (got,) = single(operator, Input("n")).session().run(None, {"a": x})
    np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-30)


def test_either_side_may_be_one_at_run_time():
    model = single("Sub", Input("p 3"), Input("q 1"))
    model.check("p q", [(5, 5), (1, 7), (7, 1), (1, 1), (0, 1), (1, 0), (0, 0)])


def test_a_symbol_broadcasts_against_a_constant():
    single("Mul", Input("n"), floats(1, 2, 3)).check("n", [1, 3])


def test_three_operands_broadcast_together():
    model = single("Where", Input("p", np.bool_), Input("q"), Input("r"))
    model.check("p q r", [(3, 3, 3), (1, 3, 1), (3, 1, 1), (1, 1, 3), (1, 0, 1)])


def test_sizes_that_do_not_broadcast_fail_one_run_only():
    model = single("Add", Input("p"), Input("q"))
    session = model.session()
    with pytest.raises(anyshape.Error, match="sizes 2 and 3 do not broadcast") as caught:
        session.run(None, model.feed(p=2, q=3))
    assert caught.value.code == "invalid_input"
    assert session.run(None, model.feed(p=3, q=3))[0].shape == (3,)


@pytest.mark.parametrize("exponent", [-3, -1, -0.5, 0, 0.5, 1, 2, 3, 7, 2.5])
def test_constant_powers(exponent):
    single("Pow", Input("n"), np.float32(exponent)).check("n", [19])


def test_integer_powers_are_exact():
    session = single("Pow", Input("n", np.int64), Input("n", np.int64)).session()
    base, exponent = ints(3, -3, 0, -1, -1, 2, 7, 1), ints(39, 5, 0, 1001, -3, -1, 0, -8)
    (got,) = session.run(None, {"a": base, "b": exponent})
    assert_same(got, ints(3**39, -243, 1, -1, -1, 0, 1, 1))


def test_float_remainder_is_exact_for_large_quotients():
    a, b = floats(1e30, -3e38, 5.5, 1, 7, np.inf), floats(3.7, 1e-30, -2, np.inf, 0, 2)
    (got,) = single("Mod", Input("n"), Input("n"), fmod=1).session().run(None, {"a": a, "b": b})
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(got, np.fmod(a, b))


def test_clip_in_both_spellings():
    single("Clip", Input("n"), min=-0.5, opset=9).check("n", [0, 9])
    single("Clip", Input("n"), None, Input("")).check("n", [0, 9])


def test_quantisation_round_trip_along_a_symbolic_axis():
    model = Model(
        """q = QuantizeLinear<axis = 0>(x, scale, zero)
           y = DequantizeLinear<axis = 0>(q, scale, zero)""",
        "q y",
        x=Input("n 5", low=-9, high=9),
        scale=Input("n", low=0.02, high=0.2),
        zero=Input("n", np.int8, -9, 9),
    )
    model.check("n", [1, 7])


@pytest.mark.parametrize(("operator", "function"), [("Exp", np.exp), ("Log", np.log)])
def test_exp_and_log_keep_the_digits_of_a_double(operator, function):
    edges = [0, 1, np.inf, -np.inf, np.nan, 5e-324]
    x = np.concatenate([np.linspace(-750, 712, 999), np.geomspace(1e-320, 1e308, 999), edges])
    [y] = single(operator, Input("n", np.float64)).session().run(None, {"a": x})
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(y, function(x), rtol=1e-15, atol=1e-323)


def ulps_of_doubles(got, wanted):
    return np.abs(got - wanted) / np.spacing(np.abs(wanted))


@pytest.mark.parametrize(
    ("operator", "function"), [("Sin", math.sin), ("Cos", math.cos), ("Tanh", math.tanh)]
)
def test_sines_and_tanh_keep_the_digits_of_a_double(operator, function):
    random = np.random.default_rng(0)
    every_size = random.uniform(1, 2, 4000) * 2.0 ** random.integers(-1000, 1024, 4000)
    x = np.hstack([every_size, random.uniform(0, 25, 2000), np.arange(1, 999) * np.pi / 2])
    x = np.hstack([x, -x])
    session = single(operator, Input("n", np.float64)).session()
    assert ulps_of_doubles(session.run(None, {"a": x})[0], np.vectorize(function)(x)).max() <= 4
    edges = np.array([0.0, -0.0, np.inf, -np.inf, np.nan])
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(
            session.run(None, {"a": edges})[0], getattr(np, operator.lower())(edges)
        )


def test_pow_keeps_the_digits_of_a_double():
    values = np.array(
        [0, 1e-200, 0.3, 0.5, 1 - 1e-9, 1, 1.0001, 2, 3, 7, 10, 15, 37.7, 300, 1e6, 1e200, np.inf]
    )
    base, exponent = np.meshgrid(*[np.hstack([values, -values, np.nan])] * 2)
    doubles = Input("n m", np.float64)
    (got,) = single("Pow", doubles, doubles).session().run(None, {"a": base, "b": exponent})
    with np.errstate(all="ignore"):
        wanted = np.float64(np.longdouble(base) ** np.longdouble(exponent))
    np.testing.assert_allclose(got, wanted, rtol=5e-16, atol=1e-300)
    is_whole = (
        (np.abs(wanted) < 2**53)
        & (base == np.round(base))
        & (exponent >= 0)
        & (exponent == np.round(exponent))
    )
    np.testing.assert_array_equal(got[is_whole], wanted[is_whole])
