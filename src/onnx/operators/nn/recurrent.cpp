// The cells of RNN, GRU and LSTM.

#include "onnx/operators/nn/recurrence.h"

namespace anyshape::onnx {
namespace {

void rnn(Node& node) {
  const auto step = [&](const TimeStep& s, const States& states) {
    return States{map(node, s.gates(states[0]), [&](const Scalar& x) { return s.activate(0, x); })};
  };
  recur(node, {1, 1, {"Tanh"}, step});
}

/// The gates are update, reset and hidden.
void gru(Node& node) {
  const bool resets_last = node.flag("linear_before_reset");
  const auto step = [&](const TimeStep& s, const States& states) {
    const Tensor& h = states[0];
    const Tensor recurred = s.recurrent_part(h, 0, resets_last ? 3 : 2);
    const auto gate = [&](int number, const Indices& i) {
      return s.activate(0, s.gate(recurred, number, i) + s.gate(s.projected, number, i));
    };
    const Tensor reset = node.builder.compute(h.shape, [&](const Indices& i) {
      return gate(1, i) * (resets_last ? s.gate(recurred, 2, i) : h.at(i));
    });
    const Tensor memory = resets_last ? reset : s.recurrent_part(reset, 2, 1);
    return States{node.builder.compute(h.shape, [&](const Indices& i) {
      const Scalar update = gate(0, i);
      const Scalar fresh = s.activate(1, memory.at(i) + s.gate(s.projected, 2, i));
      return (number(update, 1) - update) * fresh + update * h.at(i);
    })};
  };
  recur(node, {3, 1, {"Sigmoid", "Tanh"}, step});
}

/// The gates are input, output, forget and cell; the first three may have peephole connections to
/// the cell's state.
template <bool is_quantized>
void lstm(Node& node) {
  const bool is_coupled = node.flag("input_forget");
  const auto step = [&](const TimeStep& s, const States& states) {
    const Tensor gates = s.gates(states[0]);
    const auto gate = [&](int number, const Tensor& cell, const Indices& i) {
      Scalar x = s.gate(gates, number, i);
      if (node.has_input(7)) {
        const Shape shape{node.input(1).shape[0], 3 * s.hidden};
        const Tensor peepholes = shaped_input(node, 7, shape, "its peephole weights");
        x = x + s.gate(peepholes, number, {s.direction, i[1]}) * cell.at(i);
      }
      return s.activate(0, x);
    };
    const Tensor& before = states[1];
    const Tensor cell = node.builder.compute(before.shape, [&](const Indices& i) {
      const Scalar input = gate(0, before, i);
      const Scalar forget = is_coupled ? number(input, 1) - input : gate(2, before, i);
      return forget * before.at(i) + input * s.activate(1, s.gate(gates, 3, i));
    });
    const Tensor output = node.builder.compute(cell.shape, [&](const Indices& i) {
      return gate(1, cell, i) * s.activations[2](cell.at(i));
    });
    return States{output, cell};
  };
  recur(node, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, step, is_quantized});
}

}  // namespace

Operators recurrent_operators() {
  return {{"GRU", gru},
          {"LSTM", lstm<false>},
          {"RNN", rnn},
          {"com.microsoft.DynamicQuantizeLSTM", lstm<true>}};
}

}  // namespace anyshape::onnx
