#pragma once

// What the classifiers and regressors of ai.onnx.ml share.

#include "onnx/operators/common.h"

namespace anyshape::onnx {

/// The first input as [rows, features], of `type`. A vector is one row.
Tensor feature_rows(Node& node, DType type);

/// The function with one of the names that `post_transform` may have, of each row of `scores`.
Tensor transform_scores(Node& node, const Tensor& scores, std::string_view name);

/// The attribute `classlabels_strings`, or else `name`.
Tensor class_labels(Node& node, std::string_view name);
/// For each row of `scores`, the label of the first column that is greatest.
Tensor best_labels(Node& node, const Tensor& scores, const Tensor& labels);
/// The second label where the only column of `scores` exceeds `threshold`, and else the first.
Tensor binary_labels(Node& node, const Tensor& scores, double threshold, const Tensor& labels);
/// [`sum` − score, score] for each row of one score.
Tensor with_complement(Node& node, const Tensor& scores, double sum);

}  // namespace anyshape::onnx
