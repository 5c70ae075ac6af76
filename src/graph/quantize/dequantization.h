#pragma once

// Analyses of dequantisation: the range of a quantised value, and the blocks that share a scale.

#include <optional>
#include <string_view>

#include "tensor/function.h"

namespace anyshape::graph {

/// `element` with the small elementwise computes that it loads inlined, through at most `levels`
/// of them. Loads that are constant over blocks of `axis`, as scales are, stay loads.
tensor::Scalar written_out(const tensor::Function& function, tensor::Scalar element,
                           std::string_view axis, int levels);

/// Bounds on an integer, from its types, masks and small constants. Nothing if they pass 16 bits.
std::optional<sym::Range> range_of(const tensor::Function& function, const tensor::Scalar& value);

/// The length of the aligned blocks along `axis` within which `value` is the same; 0 if it is the
/// same everywhere.
int64_t block_along(const tensor::Scalar& value, std::string_view axis);

/// `element` with `guard` on each load that could otherwise leave its source.
tensor::Scalar kept_inside(const tensor::Function& function, const tensor::Scalar& element,
                           const sym::Expr& guard);

}  // namespace anyshape::graph
