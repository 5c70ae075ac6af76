#pragma once

// What If and Loop share.

#include <span>

#include "onnx/control/control_flow.h"
#include "onnx/import/node.h"

namespace anyshape::onnx {

/// A number that is at least 0 where the one-element `condition` is true.
Expr read_condition(Node& node, const Tensor& condition);

/// Adds the tensors that `operand` consists of to `tensors`.
void flatten(Node& node, const Operand& operand, Tensors& tensors);
/// The inverse of `flatten`: builds an operand with the structure of `model` from the front of
/// `tensors`, and advances `tensors` past what it used.
Operand unflatten(const Operand& model, std::span<const Tensor>& tensors);
/// Whether both are tensors, both empty optionals, or both lists of one length.
bool same_form(const Operand& a, const Operand& b);

void conditional(Node& node);
void loop(Node& node);

}  // namespace anyshape::onnx
