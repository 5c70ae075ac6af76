#pragma once

#include <functional>
#include <optional>

#include "tensor/function.h"

namespace anyshape::graph {

/// If `op` is an i32 sum of products of two loads that are provably small, adds it as f32 sums over
/// runs that are too short to round, and the i32 sum of those. `add_product` adds the first.
std::optional<tensor::Value> add_exact_sum(
    tensor::Function& function, const tensor::Op& op,
    const std::function<tensor::Value(tensor::Op)>& add_product);

}  // namespace anyshape::graph
