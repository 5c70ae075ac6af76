#pragma once

// Products whose operands are float16 or bfloat16, and whose sums are float32.

#include <optional>

#include "graph/analysis/contraction.h"

namespace anyshape::graph {

/// Rounds both operands of each float32 matrix product and convolution to float16, and the large
/// constant tables that are read by index. A product with quantised weights stays as it is. Runs
/// after simplify. Unlike the other passes, this changes what the function computes.
void round_to_float16(tensor::Function& function);

/// The same with bfloat16, but tables stay as they are, as does a product of two float16 tensors.
void round_to_bfloat16(tensor::Function& function);

/// Adds `op` with rows and panels of `half`, a 16-bit float, if both its operands only widen such
/// elements. May add operations that nothing needs.
std::optional<tensor::Value> pack_halves(tensor::Function& function, tensor::Op op, DType half,
                                         const Contraction& contraction, int64_t width);

}  // namespace anyshape::graph
