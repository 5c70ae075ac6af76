#pragma once

#include <optional>

#include "schedule/cpu/families.h"

namespace anyshape::schedule::cpu {

/// The candidate for an attention with few queries. See schedule/decode_attention.h.
std::optional<Configuration> decode_candidate(const tensor::Function& group);
Scheduled apply_decode(tensor::Function group, const Configuration& configuration,
                       const target::Target& target);

}  // namespace anyshape::schedule::cpu
