#pragma once

#include "tensor/function.h"

namespace anyshape::graph {

/// Removes each concat of a few parts that would cost a copy, where its users can read the parts
/// instead, and joins a concat into another along the same axis that is its only user.
/// Runs after select_algorithms, whose packing copies can read parts though a contraction cannot.
void dissolve_concats(tensor::Function& function);

}  // namespace anyshape::graph
