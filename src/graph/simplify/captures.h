#pragma once

#include <vector>

#include "tensor/function.h"

namespace anyshape::graph {

/// Clones into the regions of `op` the constants and views that they capture, so that passes inside
/// a region can fold them. `op` is about to be added to `function`.
void sink_captures(const tensor::Function& function, const std::vector<bool>& constant,
                   tensor::Op& op);

/// Removes the captures that no region of `op` reads.
void remove_unused_captures(tensor::Op& op);

}  // namespace anyshape::graph
