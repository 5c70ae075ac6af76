#pragma once

// What RNN, GRU and LSTM share: everything but the step.

#include "onnx/operators/common.h"

namespace anyshape::onnx {

/// [batch, hidden] each. The first is the output.
using States = std::vector<Tensor>;

/// What one step of one direction works with. The gates lie side by side along the last axes.
struct TimeStep {
  Node& node;
  int direction = 0;
  Expr hidden;
  Tensor projected;   ///< [batch, gates × hidden]: the input's part, with its bias.
  Tensor recurrence;  ///< [gates × hidden, hidden]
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
};

/// Produces the node's outputs. One product projects the input of all steps, and a loop for each
/// direction does the rest.
void recur(Node& node, Cell cell);

/// An input of the first one's type that must have `shape`.
Tensor shaped_input(Node& node, int position, const Shape& shape, std::string_view role);

}  // namespace anyshape::onnx
