#pragma once

// The products of `precision="fast"` on a CPU whose 16-bit integers are quicker than its floats.

#include "target/target.h"
#include "tensor/function.h"

namespace anyshape::graph {

/// Computes each float32 product with constant weights, and without a window, from operands that
/// are rounded to int16: with a scale for each row of activations and each column of weights. Does
/// nothing if `target` has no tile operation for those. Runs before select.
///
/// A factor is first moved from the weights of each K index to its activations, so that all those
/// weights have one norm. An activation's size is then that of its share in the results. So a row
/// of results, each in units of its column's weights, is off by about 1.3e-5 √K of its own norm.
void round_to_int16(tensor::Function& function, const target::Target& target);

}  // namespace anyshape::graph
