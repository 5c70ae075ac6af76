#pragma once

#include "graph/analysis/contraction.h"

namespace anyshape::graph {

/// Whether the columns of the matrix product `op` are decoded from 16 bits each or fewer.
bool has_narrow_columns(const tensor::Function& function, const tensor::Op& op);

/// Adds such a product with panels of the quantised or narrow values, and of the scales and zero
/// points of their blocks. Its body decodes them, so that no later pass can store the decoded
/// values. A GPU's panels have small integers in words, several K indices to each. With
/// `may_scale_sum`, its body has the form of `scale_of_sums` where the weights have a scale.
tensor::Value pack_narrow_contraction(tensor::Function& function, tensor::Op op,
                                      const Contraction& contraction, const target::Target& target,
                                      bool may_scale_sum);

}  // namespace anyshape::graph
