#pragma once

#include "tensor/function.h"

namespace anyshape::graph {

/// Replaces matrix products of one operand with several constants (Q, K and V; gate and up) by
/// slices of one product with the constants side by side. The operand is then brought into cache
/// once, and the threads meet once. If each adds a bias, those are joined too. Leaves views and
/// concats for `simplify`.
void merge_sibling_products(tensor::Function& function);

}  // namespace anyshape::graph
