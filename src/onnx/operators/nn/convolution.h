#pragma once

// What the kinds of convolution share.

#include "onnx/operators/nn/window.h"

namespace anyshape::onnx {

inline constexpr std::string_view channel_mismatch =
    "its input has {} channels, but its weights take {}";

/// The spatial extents of the weights, which `kernel_shape` may repeat.
Shape kernel_of(Node& node, const Tensor& weights);
int64_t group_count(Node& node, std::string_view name = "group");
Expr channels_per_group(Node& node, const Expr& channels, int64_t groups);
/// Adds the input at `position`, if there is one, to each channel.
Tensor with_bias(Node& node, const Tensor& sum, int position = 2);

}  // namespace anyshape::onnx
