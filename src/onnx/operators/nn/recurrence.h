#pragma once

// What RNN, GRU and LSTM share: everything but the step.

#include "onnx/operators/common.h"

namespace anyshape::onnx {

/// [batch, hidden] each. The first is the output.
using States = std::vector<Tensor>;

/// Multiplies the rows of `x` by `count` of a matrix's rows, from `first` on.
using Product = std::function<Tensor(const Tensor& x, const Expr& first, const Expr& count)>;

/// What one step of one direction works with. The gates lie side by side along the last axes.
struct TimeStep {
  Node& node;
  int direction = 0;
  Expr hidden;
  Tensor projected;    ///< [batch, gates × hidden]: the input's part, with its bias.
  Product recurrence;  ///< With [gates × hidden, hidden].
  std::optional<Tensor> recurrence_bias;
  std::vector<Unary> activations;
  std::optional<float> clip;

  Scalar gate(const Tensor& gates, int number, const Indices& i) const;
  /// Clips `x` first.
  Scalar activate(int function, const Scalar& x) const;
  /// The part that `state` contributes to `count` gates from `first` on, with its bias.
  Tensor recurrent_part(const Tensor& state, int first, int count) const;
  /// Both parts of all gates.
  Tensor gates(const Tensor& state) const;
};

struct Cell {
  int gates = 1;
  int states = 1;
  std::vector<std::string_view> activations;  ///< The defaults.
  std::function<States(const TimeStep&, const States&)> step;
  /// The weights are then 8-bit and transposed, and each product quantises its other operand.
  bool is_quantized = false;
};

/// Produces the node's outputs. One product projects the input of all steps, and a loop for each
/// direction does the rest.
void recur(Node& node, Cell cell);

}  // namespace anyshape::onnx
