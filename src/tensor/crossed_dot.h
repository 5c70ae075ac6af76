#pragma once

// Winograd's inner product, which trades half of the multiplications for additions:
//
//   (x + q)·(y + p) = x·p + y·q + x·y + p·q
//
// The last two terms belong to one operand each, so a matrix product takes them off afterwards.

#include <optional>

#include "tensor/scalar.h"

namespace anyshape::tensor {

/// Four i32s, as the operands of `dot2`: `x` and `y` hold two halves, and `p` and `q` two bytes.
struct CrossedDot {
  Scalar x;
  Scalar y;
  Scalar p;
  Scalar q;
};

/// The left side above, in plain operations. Its inner sums wrap at 16 bits.
Scalar crossed_dot(const CrossedDot& words);
/// The words that `crossed_dot` made `value` from, if it did.
std::optional<CrossedDot> match_crossed_dot(const Scalar& value);

}  // namespace anyshape::tensor
