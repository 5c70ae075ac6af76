#pragma once

// Attention for `precision="fast"`, on a CPU with a dot product of bfloat16 pairs.

#include "target/target.h"
#include "tensor/function.h"

namespace anyshape::schedule::cpu {

/// Whether `group` is attention that `round_attention` takes, and that gains by it on `target`.
bool rounding_attention_pays(const tensor::Function& group, const target::Target& target);

/// Runs after `defer_normalization`. Both products then sum words of two bfloat16 values. The
/// maximum and the total count words of keys too, so that they can still share the second one's
/// loop.
void round_attention(tensor::Function& group, const target::Target& target);

}  // namespace anyshape::schedule::cpu
