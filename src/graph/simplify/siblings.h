#pragma once

#include "tensor/function.h"

namespace anyshape::graph {

/// Horizontal fusion of GEMMs. Matrix products that share their left operand and have constant
/// weights (Q, K and V; gate and up) become slices of one product with the weights concatenated.
/// The shared operand is then brought into cache once, and the threads synchronise once. If each
/// product adds a bias, the biases are concatenated too. Leaves views and concats for `simplify`.
void merge_sibling_products(tensor::Function& function);

}  // namespace anyshape::graph
