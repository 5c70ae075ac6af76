#pragma once

#include <vector>

#include "tensor/function.h"

namespace anyshape::graph {

/// For each value, whether it reaches a rounding, a cast to an integer, a comparison, a sort or a
/// statement without passing through a sum. There its last bits, and ties between its elements, can
/// decide a whole unit of the result.
std::vector<bool> find_discontinuous_uses(const tensor::Function& function);

}  // namespace anyshape::graph
