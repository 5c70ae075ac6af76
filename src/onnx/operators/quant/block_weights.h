#pragma once

// Small integers that lie several to a byte.

#include "onnx/operators/common.h"

namespace anyshape::onnx {

using Load = std::function<Scalar(const Tensor&, Indices)>;

/// The attribute `name`, which is 2, 4 or 8.
int read_bits(Node& node, std::string_view name = "bits");
/// The element at `i`, where each byte holds 8 / `bits` along the last axis, the first lowest.
Scalar unpacked(const Tensor& bytes, int bits, Indices i, const Load& load = &Tensor::at);
/// `x`, which files give flat or in rows, with `shape`.
Tensor in_rows(Node& node, const Tensor& x, const Shape& shape, std::string_view role);

}  // namespace anyshape::onnx
