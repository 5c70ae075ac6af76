"""Random operators are checked by their distributions. Each bound is about five deviations."""

import math

import numpy as np
import pytest
from onnx_models import Input, Model, floats, single

COUNT = 100_000


def draw(model, **feed):
    return model.session().run(None, feed or {"a": np.zeros((100, COUNT // 100), np.float32)})


def assert_follows(samples, distribution):
    """Kolmogorov and Smirnov's test."""
    expected = np.array([distribution(x) for x in np.sort(samples, axis=None).tolist()])
    assert np.abs(expected - np.linspace(0, 1, samples.size)).max() < 2.7 / math.sqrt(samples.size)


def assert_unrelated(a, b):
    assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 5 / math.sqrt(a.size)


def test_uniform():
    [x] = draw(single("RandomUniformLike", Input("m n"), low=-1.0, high=3.0))
    assert_follows(x, lambda value: (value + 1) / 4)
    assert_unrelated(x[1:], x[:-1])
    assert_unrelated(x[:, 1:], x[:, :-1])


def test_normal():
    [x] = (
        single("RandomNormal", shape=[COUNT], mean=1.0, scale=2.0, dtype=11).session().run(None, {})
    )
    assert x.dtype == np.float64
    assert_follows(x, lambda value: (1 + math.erf((value - 1) / 2 / math.sqrt(2))) / 2)


def test_a_seed_fixes_the_numbers_and_nodes_without_one_differ():
    nodes = """p = RandomNormalLike<seed = 1.0>(a) q = RandomNormalLike<seed = 1.0>(a)
        r = RandomNormalLike<seed = 2.0>(a) s = RandomNormalLike(a) t = RandomNormalLike(a)"""
    p, q, r, s, t = draw(Model(nodes, "p q r s t", a=Input("m n")))
    np.testing.assert_array_equal(p, q)
    assert_unrelated(p, r)
    assert_unrelated(s, t)


def test_each_run_draws_new_numbers_and_a_new_session_repeats_them():
    model = single("RandomNormal", shape=[COUNT], seed=1.0)
    session = model.session()
    [first], [second] = session.run(None, {}), session.run(None, {})
    assert_unrelated(first, second)
    np.testing.assert_array_equal(model.session().run(None, {})[0], first)


def test_bernoulli():
    chances = floats(0, 0.2, 0.9, 1)
    [x] = draw(single("Bernoulli", Input("n 4")), a=np.tile(chances, (COUNT, 1)))
    assert np.unique(x).tolist() == [0, 1]
    assert x.mean(0, float) == pytest.approx(chances, rel=0.03)


def test_multinomial():
    logits = floats(0, 1, -np.inf, 2)[None]
    [x] = draw(single("Multinomial", Input("n c"), sample_size=COUNT), a=logits)
    wanted = np.exp(logits[0]) / np.exp(logits).sum()
    assert np.bincount(x[0]) / COUNT == pytest.approx(wanted, rel=0.05)


def test_dropout_while_training():
    model = single("Dropout", Input("n"), Input(""), Input("", np.bool_), outputs=2, seed=3)
    x = np.arange(COUNT, dtype=np.float32)
    y, mask = draw(model, a=x, b=np.float32(0.75), c=np.True_)
    assert mask.mean() == pytest.approx(0.25, rel=0.03)
    np.testing.assert_allclose(y, x * mask * 4, rtol=1e-6)
    y, mask = draw(model, a=x, b=np.float32(0.75), c=np.False_)
    assert mask.all()
    np.testing.assert_array_equal(y, x)
