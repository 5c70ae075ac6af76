#pragma once

#include "tensor/function.h"

namespace anyshape::graph {

/// Replaces float division by a power of two with multiplication by its reciprocal, which gives the
/// same bits. Other divisors are left alone, since their reciprocals are rounded: 164 × (1 / 41) is
/// less than 4.
void multiply_by_reciprocals(tensor::Function& function);

}  // namespace anyshape::graph
