#pragma once

#include <vector>

#include "tensor/function.h"

namespace anyshape::graph {

/// Gives the regions of `op`, which is about to be added to `function`, their own copies of the
/// constants and views that they capture, so that passes see those for what they are.
void sink_captures(const tensor::Function& function, const std::vector<bool>& constant,
                   tensor::Op& op);

/// Removes the captures that no region of `op` reads.
void remove_unused_captures(tensor::Op& op);

}  // namespace anyshape::graph
