#pragma once

// The part of a weight that could make its pair saturate: see tiles/x86/saturation.h.

#include <optional>

#include "tensor/function.h"

namespace anyshape::tiles::x86 {

/// What is left of the weight `second` beside `first`. All three are i32s.
tensor::Scalar without_excess(const tensor::Scalar& first, const tensor::Scalar& second);

/// The extra K indices of a matrix of weights, four to a word. There may be none.
struct Excess {
  Array k_indices;  ///< i32[4, words]: the K index that each byte of a word repeats.
  Array weights;    ///< i32[words, columns]: the excess at those, as signed bytes.
};

/// `weight` is a signed byte as an i32, in the symbols `k` and `column`. Word w of the n that K
/// fills has the pairs (w, w + n) and (w + 2n, w + 3n). Gives nothing unless `weight` is a function
/// of one constant byte, and the extra K indices are few enough to pay.
std::optional<Excess> find_excess(const tensor::Function& function, const tensor::Scalar& weight,
                                  const sym::Expr& k, const sym::Expr& column);

}  // namespace anyshape::tiles::x86
