#pragma once

#include "schedule/gpu/families.h"

namespace anyshape::schedule::gpu {

/// The candidates for an attention with few queries, if it has any: see
/// schedule/decode_attention.h. The condition of the last is that on the queries alone.
std::vector<Configuration> decode_candidates(const tensor::Function& group);
Scheduled apply_decode(tensor::Function group, const Configuration& configuration,
                       const target::Target& target);

}  // namespace anyshape::schedule::gpu
