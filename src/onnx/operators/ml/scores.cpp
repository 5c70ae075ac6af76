#include "onnx/operators/ml/scores.h"

#include <numbers>

#include "onnx/operators/math/activation.h"
#include "onnx/operators/math/cast.h"
#include "onnx/operators/math/reduce.h"
#include "onnx/operators/nn/normalization.h"
#include "onnx/operators/nn/positions.h"

namespace anyshape::onnx {
namespace {

/// By Winitzki's approximation of the inverse error function, as ONNX's reference has it.
Scalar probit(const Scalar& p) {
  constexpr double a = 0.147;
  const Scalar one = number(p, 1);
  const Scalar x = p + p - one;
  const Scalar logarithm = unary(ScalarOp::log, (one - x) * (one + x));
  const Scalar v = number(p, 2 / (std::numbers::pi * a)) + logarithm * number(p, 0.5);
  const Scalar root =
      unary(ScalarOp::sqrt, unary(ScalarOp::sqrt, v * v - logarithm / number(p, a)) - v);
  return root * select(less(x, number(p, 0)), number(p, -std::numbers::sqrt2),
                       number(p, std::numbers::sqrt2));
}

}  // namespace

Tensor feature_rows(Node& node, DType type) {
  Tensor x = node.input(0);
  if (x.rank() == 1) x = insert_axes(node, x, {0});
  require_rank(x, 2, "its input");
  return cast_tensor(node, x, type);
}

Tensor transform_scores(Node& node, const Tensor& scores, std::string_view name) {
  if (name == "NONE") return scores;
  if (name == "SOFTMAX") return softmax_along(node, scores, {1});
  if (name == "LOGISTIC") return map(node, scores, sigmoid);
  if (name == "PROBIT") return map(node, scores, probit);
  if (name != "SOFTMAX_ZERO") invalid("its post_transform '{}' is unknown", name);
  const Tensor without_zeros = map(node, scores, [](const Scalar& x) {
    return select(less(number(x, 1e-7), unary(ScalarOp::abs, x)), x,
                  identity(Reducer::max, x->type));
  });
  return masked_softmax_along(node, without_zeros, {1});
}

Tensor class_labels(Node& node, std::string_view name) {
  const std::vector<int64_t> labels = node.integers(name);
  if (!node.texts("classlabels_strings").empty())
    return node.builder.constant(node.strings("classlabels_strings"));
  if (labels.empty()) invalid("it has no class labels");
  return list_tensor(node, labels);
}

Tensor best_labels(Node& node, const Tensor& scores, const Tensor& labels) {
  node.facts.require_equal(labels.shape[0], scores.shape[1], {"it has {} labels for {} classes"});
  return slices_at(node, labels, 0, find_extreme(node, scores, 1, Reducer::max, false, false));
}

Tensor binary_labels(Node& node, const Tensor& scores, double threshold, const Tensor& labels) {
  return node.builder.compute({scores.shape[0]}, [&](const Indices& i) {
    const Scalar score = scores.at({i[0], 0});
    return select(less(number(score, threshold), score), labels.at({1}), labels.at({0}));
  });
}

Tensor with_complement(Node& node, const Tensor& scores, double sum) {
  return node.builder.compute({scores.shape[0], 2}, [&](const Indices& i) {
    const Scalar score = scores.at({i[0], 0});
    return tensor::choose(i[1], {number(score, sum) - score, score});
  });
}

}  // namespace anyshape::onnx
