#pragma once

#include "tensor/function.h"

namespace anyshape::graph {

/// Replaces float division by a constant with multiplication by its reciprocal. That can change the
/// last bit, so it is not done where the quotient is on its way to a rounding or a comparison.
void multiply_by_reciprocals(tensor::Function& function);

}  // namespace anyshape::graph
