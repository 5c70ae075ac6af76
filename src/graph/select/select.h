#pragma once

#include "target/target.h"
#include "tensor/function.h"

namespace anyshape::graph {

/// Chooses an algorithm and a packed form for each contraction, and writes them out as computes.
/// These have a vector axis, which also tells later passes to leave them whole.
void select_algorithms(tensor::Function& function, const target::Target& target, bool fast_math,
                       bool fast_precision = false);

}  // namespace anyshape::graph
