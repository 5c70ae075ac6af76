#pragma once

#include "onnx/operators/common.h"

namespace anyshape::onnx {

/// An input that must hold strings.
Tensor string_input(Node& node, int position);
/// The constant string `text`.
Scalar string_constant(Node& node, std::string_view text);
/// From strings to numbers, or the reverse.
Tensor convert_strings(Node& node, const Tensor& operand, DType type);

}  // namespace anyshape::onnx
