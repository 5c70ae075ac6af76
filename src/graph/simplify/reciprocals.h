#pragma once

#include "tensor/function.h"

namespace anyshape::graph {

/// Replaces float division by a power of two with multiplication by its reciprocal, which gives the
/// same bits. Any other reciprocal is rounded, so that 164 × (1 / 41) is less than 4.
void multiply_by_reciprocals(tensor::Function& function);

}  // namespace anyshape::graph
