"""RNN, GRU and LSTM against ONNX Runtime, with symbolic lengths and batches."""

import numpy as np
import pytest
from onnx_models import Input, assert_same, single, weights

import anyshape

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
INPUTS, HIDDEN = 5, 7
SIZES = [(1, 1), (3, 2), (11, 9)]


def cell(operator, lengths=None, layout=0, direction="forward", **attributes):
    """With every optional operand but the lengths."""
    count = 2 if direction == "bidirectional" else 1
    width = GATES[operator] * HIDDEN
    state = Input(f"batch {count} {HIDDEN}" if layout else f"{count} batch {HIDDEN}")
    operands = [
        Input(f"batch steps {INPUTS}" if layout else f"steps batch {INPUTS}"),
        weights(count, width, INPUTS) / 2,
        weights(count, width, HIDDEN) / 2,
        weights(count, 2 * width),
        lengths,
        state,
    ]
    if operator == "LSTM":
        operands += [state, weights(count, 3 * HIDDEN)]
    attributes |= {"hidden_size": HIDDEN, "direction": direction, "layout": layout}
    return single(operator, *operands, outputs=3 if operator == "LSTM" else 2, **attributes)


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("RNN", {"direction": "bidirectional", "activations": ["Relu", "Softsign"]}),
        ("GRU", {"direction": "reverse", "clip": 0.7}),
        ("GRU", {"linear_before_reset": 1}),
        ("LSTM", {"direction": "bidirectional"}),
        ("LSTM", {"input_forget": 1, "clip": 0.9}),
        (
            "LSTM",
            {
                "activations": ["HardSigmoid", "Elu", "ScaledTanh"],
                "activation_alpha": [0.3, 0.8, 1.5],
                "activation_beta": [0.4, 0.6],
            },
        ),
    ],
)
def test_attributes(operator, attributes):
    cell(operator, **attributes).check("steps batch", SIZES)


@pytest.mark.parametrize("operator", ["GRU", "LSTM"])
def test_each_sequence_ends_at_its_own_length(operator):
    model = cell(operator, Input("batch", np.int32, 0, 5), direction="bidirectional")
    model.check("steps batch", [(4, 1), (6, 9)])


def test_a_length_beyond_the_input_is_refused():
    model = cell("RNN", Input("batch", np.int32, 4, 5))
    with pytest.raises(anyshape.Error, match="sequence lengths must lie between 0 and 3"):
        model.session().run(None, model.feed(steps=3, batch=2))


def test_the_batch_may_come_first_and_anything_may_be_empty():
    model = cell("LSTM", direction="bidirectional")
    plain = model.session()
    turned = cell("LSTM", layout=1, direction="bidirectional").session()
    for steps, batch in [(4, 3), (0, 2), (2, 0)]:
        feed = model.feed(steps=steps, batch=batch)
        y, *states = plain.run(None, feed)
        assert y.shape == (steps, 2, batch, HIDDEN)
        got = turned.run(None, {name: x.swapaxes(0, 1).copy() for name, x in feed.items()})
        wanted = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
        for pair in zip(got, wanted, strict=True):
            assert_same(*pair)
