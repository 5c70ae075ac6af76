#pragma once

// The products of `precision="fast"` on a CPU whose 16-bit integers are quicker than its floats.

#include <optional>

#include "target/target.h"
#include "tensor/function.h"

namespace anyshape::graph {

/// Adds the float32 product `op`, whose second factor is constant, computed from operands that are
/// rounded to int16: with a scale for each row of activations and each column of weights. Adds
/// nothing if it has a window, is too small to gain, or `target` has no tile operation for it.
///
/// A factor is first moved from the weights of each K index to its activations, so that all those
/// weights have one norm. An activation's size is then that of its share in the results. So a row
/// of results, each in units of its column's weights, is off by about 1.3e-5 √K of its own norm.
std::optional<tensor::Value> add_int16_product(tensor::Function& function, const tensor::Op& op,
                                               const target::Target& target);

}  // namespace anyshape::graph
