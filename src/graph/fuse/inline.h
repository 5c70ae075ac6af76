#pragma once

#include "tensor/function.h"

namespace anyshape::graph {

/// Moves each elementwise compute into its one user, where that repeats no work. Views are
/// composed into loads first, and `contiguous` copies become computes. Runs after lower_reshape.
void inline_elementwise(tensor::Function& function);

}  // namespace anyshape::graph
