#pragma once

// Views that put a tensor's axes, or the elements along one, in another order.

#include "onnx/operators/common.h"

namespace anyshape::onnx {

/// Axis k of the result is axis `order[k]` of `operand`.
Tensor permute(Node& node, const Tensor& operand, const std::vector<int>& order);
Tensor move_axis(Node& node, const Tensor& operand, int from, int to);
Tensor flip(Node& node, const Tensor& operand, int axis);

}  // namespace anyshape::onnx
