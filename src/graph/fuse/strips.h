#pragma once

// Which layers before a convolution are worth computing with it, a strip of image rows at a time.

#include <vector>

#include "tensor/function.h"
#include "tensor/rewrite.h"

namespace anyshape::graph {

/// Whether `op` is a packed convolution over images, its last two axes, that are large enough to
/// share by rows, with weights small enough for every thread to keep in its cache.
bool has_strips(const tensor::Op& op);

/// The computes that only `convolution` needs and that join it: the map before it (a norm, an
/// activation, a squeeze-and-excite scale) or the depthwise convolution or pooling;
/// and before one of those that shrinks the image, the convolution that feeds it.
std::vector<tensor::Value> strip_members(const tensor::Function& function,
                                         const std::vector<tensor::Uses>& uses,
                                         tensor::Value convolution);

}  // namespace anyshape::graph
