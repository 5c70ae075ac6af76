#pragma once

#include <optional>

#include "tensor/scalar.h"

namespace anyshape::tensor {

/// Two i32s, as the operands of `dot4`.
struct SaturatingDot {
  Scalar unsigned_bytes;
  Scalar signed_bytes;
};

/// Their `dot4` as x86 has it, in plain operations: the sum of the first two products saturates at
/// 16 bits, and so does that of the last two.
Scalar saturating_dot(const SaturatingDot& words);
/// The words that `saturating_dot` made `value` from, if it did.
std::optional<SaturatingDot> match_saturating_dot(const Scalar& value);

}  // namespace anyshape::tensor
