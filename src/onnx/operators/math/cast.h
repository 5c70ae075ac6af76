#pragma once

#include "onnx/operators/common.h"

namespace anyshape::onnx {

Tensor cast_tensor(Node& node, const Tensor& operand, DType type);

/// Brings a float into the finite range of the narrow `type`, and casts it. NaN stays NaN where
/// `type` has one.
Scalar saturating_cast(DType type, const Scalar& value);

}  // namespace anyshape::onnx
