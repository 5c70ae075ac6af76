#pragma once

// Products whose operands are float16 and whose sums are float32.

#include "tensor/function.h"

namespace anyshape::graph {

/// Rounds both operands of each float32 matrix product and convolution to float16, and the large
/// constant tables that are read by index. A product with narrow weights stays as it is. Runs
/// after simplify. Unlike the other passes, this changes what the function computes.
void round_to_halves(tensor::Function& function);

/// The float16 element that the float32 `load` only widens, or null. May add to `function`.
tensor::Scalar half_behind(tensor::Function& function, const tensor::Scalar& load);

}  // namespace anyshape::graph
