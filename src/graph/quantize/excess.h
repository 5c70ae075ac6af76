#pragma once

// Keeps a saturating dot product exact. Its sum of two products cannot saturate while the positive
// weights among the two add up to at most 128, and so do the negative ones. Few pairs of real
// weights exceed that. Where one does, its second weight is cut down, and the excess is multiplied
// in a further step at the end of the sum.

#include <optional>

#include "tensor/function.h"

namespace anyshape::graph {

/// What is left of the weight `second` beside `first`. All three are i32s.
tensor::Scalar without_excess(const tensor::Scalar& first, const tensor::Scalar& second);

/// The further steps, four to a word. There may be none.
struct Excess {
  Array steps;    ///< i32[4, words]: the step of the sum that each byte of a word repeats.
  Array weights;  ///< i32[words, columns]: their signed bytes.
};

/// `code` is a signed byte as an i32, in the symbols `step` and `column`. Word w of the n that the
/// steps fill has the pairs (w, w + n) and (w + 2n, w + 3n). Gives nothing unless `code` is a
/// function of one constant byte, and the further steps are few enough to pay.
std::optional<Excess> find_excess(const tensor::Function& function, const tensor::Scalar& code,
                                  const sym::Expr& step, const sym::Expr& column);

}  // namespace anyshape::graph
