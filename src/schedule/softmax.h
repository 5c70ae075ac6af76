#pragma once

#include "tensor/function.h"

namespace anyshape::schedule {

/// Restructures a group of the kind `attention`, so that its result divides by the softmax's total
/// after the second product. Between the two products it then has stages with the roles `logits`,
/// `maximum`, `weights` and `total`, whose axes are the second product's, with the keys or a length
/// of 1 in place of its columns. None of them needs a whole row at once, so
/// `Schedule::compute_with` can make the maximum, the total and the product one reduction.
void defer_normalization(tensor::Function& group);

}  // namespace anyshape::schedule
