#pragma once

#include "graph/analysis/softmax.h"
#include "tensor/function.h"

namespace anyshape::schedule {

/// Restructures a group of the kind `attention`, so that its result divides by the softmax's total
/// after the second product. Between the two products it then has stages with the roles `logits`,
/// `maximum`, `weights` and `total`, whose axes are the second product's, with the keys or a length
/// of 1 in place of its columns. None of them needs a whole row at once, so
/// `Schedule::compute_with` can make the maximum, the total and the product one reduction.
void defer_normalization(tensor::Function& group);

/// What weights are scaled by: a power of two below 1 / `keys`. With weights of up to 1, the
/// weighted sum of large values could overflow where their mean does not.
tensor::Scalar greatest_weight(const sym::Expr& keys);
/// What is subtracted from logits: their `maximum`, unless all are −infinity.
tensor::Scalar finite_shift(const tensor::Scalar& maximum);
/// What the product gives, from the `sum` of values under weights that add up to `total`.
tensor::Scalar normalized(const graph::SoftmaxProduct& softmax, const tensor::Scalar& sum,
                          const tensor::Scalar& total, const sym::Expr& keys,
                          const tensor::Scalar& greatest);

}  // namespace anyshape::schedule
