import numpy as np
import onnx
import pytest
from tiny_decoders import HEADER, save

import anyshape

SHARES = np.array([0.1, 0.4, 0.0, 0.3, 0.05, 0.15])


def generator_of(logits, folder):
    """Its logits are always the same."""
    model = onnx.parser.parse_model(
        HEADER
        + """fixed (int64[b, n] input_ids) => (float[b, n, 6] logits) {
            logits = Gather(table, input_ids)
        }"""
    )
    table = np.tile(np.float32(logits), (6, 1))
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    return anyshape.Generator(save(model, folder))


@pytest.fixture
def generator(tmp_path):
    with np.errstate(divide="ignore"):
        return generator_of(np.log(SHARES) + 100, tmp_path)


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, [0, 1, 0, 0, 0, 0]),
        ({"temperature": 1e-30}, [0, 1, 0, 0, 0, 0]),
        ({"temperature": 1}, SHARES),
        ({"temperature": 2}, SHARES**0.5),
        ({"temperature": 1, "top_k": 3}, [0, 4, 0, 3, 0, 1.5]),
        ({"temperature": 1, "top_k": 99}, SHARES),
        ({"temperature": 1, "top_p": 0.9}, [1, 4, 0, 3, 0, 1.5]),
        ({"temperature": 1, "top_p": 1e-9}, [0, 1, 0, 0, 0, 0]),
        ({"temperature": 1, "top_k": 3, "top_p": 0.8}, [0, 4, 0, 3, 0, 0]),
    ],
)
def test_tokens_come_as_often_as_their_weights_say(options, weights, generator):
    tokens = generator.generate_batch([[0]] * 100, max_tokens=100, seed=1, **options)
    shares = np.bincount(np.ravel(tokens), minlength=6) / 10_000
    wanted = np.divide(weights, np.sum(weights))
    np.testing.assert_allclose(shares, wanted, atol=0.02)
    np.testing.assert_array_equal(shares == 0, wanted == 0)


def test_a_seed_repeats_a_text_and_nothing_else_does(generator):
    def text(**options):
        return list(generator.generate([0], max_tokens=60, temperature=1, **options))

    assert text(seed=2**63 + 5) == text(seed=2**63 + 5) != text(seed=5)
    assert text() != text()
    first, second = generator.generate_batch([[0], [0]], max_tokens=60, temperature=1, seed=5)
    assert first == text(seed=5) != second


@pytest.mark.parametrize("logits", [[9, np.nan, 0, 0, 0, 0], [np.inf] * 6, [-np.inf] * 6])
def test_logits_that_give_no_token_are_an_error(logits, tmp_path):
    with pytest.raises(anyshape.Error, match="the model gives a logit of"):
        next(generator_of(logits, tmp_path).generate([0]))
