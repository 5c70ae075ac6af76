#pragma once

// Flash attention on matrices.

#include <vector>

#include "schedule/gpu/families.h"

namespace anyshape::schedule::gpu {

/// The `softmax_on_matrices` configurations of a chain, of which the last has no condition. There
/// are none unless it is an attention on 16-bit floats, whose heads are whole matrices long and
/// fit the workgroup's memory.
std::vector<Configuration> matrix_attention_candidates(const tensor::Function& group,
                                                       const target::Target& target);
Schedule schedule_matrix_attention(tensor::Function group, const Configuration& configuration,
                                   const target::Target& target);

}  // namespace anyshape::schedule::gpu
