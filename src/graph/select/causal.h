#pragma once

#include "tensor/function.h"

namespace anyshape::graph {

/// Finds the reductions whose last terms contribute nothing because a mask that is computed from
/// indices puts −infinity there, as in causal attention, and sets their `reduction_bound`. A NaN or
/// an infinity among the masked values no longer reaches the result. Runs on simplified functions.
void bound_masked_reductions(tensor::Function& function);

}  // namespace anyshape::graph
