#pragma once

#include <optional>

#include "tensor/function.h"

namespace anyshape::graph {

/// If the first factor of the depthwise convolution `op` is dequantised from bytes, with one
/// constant scale and zero point, adds `op` as a sum that reads the bytes themselves, and gives its
/// result. The second factor is a constant, and takes the scale. An i32 sum stays exact.
std::optional<tensor::Value> add_byte_stencil(tensor::Function& function, const tensor::Op& op);

}  // namespace anyshape::graph
