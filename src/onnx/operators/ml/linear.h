#pragma once

#include "onnx/operators/ml/scores.h"

namespace anyshape::onnx {

/// The attribute `name`, as `count` rows of the features of `x`.
Tensor matrix_for(Node& node, const Tensor& x, std::string_view name, int64_t count);
/// The product of each row of `x` with each row of `matrix`.
Tensor products_with_rows(Node& node, const Tensor& x, const Tensor& matrix);
/// `scores` with an intercept added to each column, if there are any.
Tensor plus(Node& node, const Tensor& scores, const std::vector<float>& intercepts);

}  // namespace anyshape::onnx
