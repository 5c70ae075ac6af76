#pragma once

#include <set>

#include "tensor/function.h"

namespace anyshape::graph {

/// The body of the elementwise `op`, which is about to be added. Where it rounds the quotient of
/// one of `scaled_sums`, with or without a bias, by a constant, that constant goes into the sum's
/// scale and the bias instead. Those sums were scaled out of order already, so fast maths allows
/// it.
tensor::Scalar fold_requantization(const tensor::Function& function, const tensor::Op& op,
                                   const std::set<tensor::Value>& scaled_sums);

}  // namespace anyshape::graph
