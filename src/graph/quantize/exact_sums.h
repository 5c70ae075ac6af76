#pragma once

#include <functional>
#include <optional>

#include "tensor/function.h"

namespace anyshape::graph {

/// For a target without integer dot products. If `op` is an i32 sum of products of two loads that
/// are provably small, splits K into runs that are so short that their f32 sums cannot round. Adds
/// those sums, through `add_product`, and then the i32 sum of them.
std::optional<tensor::Value> add_exact_sum(
    tensor::Function& function, const tensor::Op& op,
    const std::function<tensor::Value(tensor::Op)>& add_product);

}  // namespace anyshape::graph
