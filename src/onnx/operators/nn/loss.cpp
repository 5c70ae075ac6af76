#include "onnx/operators/nn/normalization.h"
#include "onnx/operators/tensor/gather.h"

namespace anyshape::onnx {
namespace {

/// `scores` are [batch, classes, others…], and the targets lack the classes.
Tensor likelihood_loss(Node& node, const Tensor& scores) {
  const Tensor targets = indices_input(node, 1);
  require_rank(targets, scores.rank() - 1, "its targets");
  for (int axis = 0; axis < targets.rank(); ++axis) {
    node.facts.require_equal(targets.shape[axis], scores.shape[axis == 0 ? 0 : axis + 1],
                             {"its targets have a size of {}, but its scores {}"});
  }
  require_rows(node, scores.shape[1], targets);
  const auto given = [&](const Indices& i) { return tensor::cast(DType::i64, targets.at(i)); };
  const auto unless_ignored = [&](const Indices& i, const Scalar& value) {
    if (!node.has("ignore_index")) return value;
    const Scalar ignored = tensor::integer_constant(DType::i64, node.integer("ignore_index"));
    return select(equal(given(i), ignored), number(value, 0), value);
  };
  const auto weight = [&](const Indices& i) {
    if (!node.has_input(2)) return tensor::constant(scores.type, 1);
    const Tensor weights = node.input_like(2, scores);
    require_rank(weights, 1, "its weights");
    node.facts.require_equal(weights.shape[0], scores.shape[1],
                             {"it has {} weights for {} classes"});
    return gathered(node, weights, {0}, {0}, {unless_ignored(i, given(i))});
  };
  const auto loss = [&](const Indices& i) {
    const Scalar score =
        gathered(node, scores, join({i[0], 0}, part(i, 1)), {1}, {unless_ignored(i, given(i))});
    return unless_ignored(i, unary(ScalarOp::neg, score) * weight(i));
  };
  const auto total = [&](const std::function<Scalar(const Indices&)>& element) {
    return reduce_axes(node, targets.shape, axis_range(0, targets.rank()), false, Reducer::sum,
                       element);
  };

  const std::string_view reduction = node.text("reduction", "mean");
  if (reduction == "none") return node.builder.compute(targets.shape, loss);
  if (reduction == "sum") return total(loss);
  if (reduction != "mean") invalid("'{}' is not a reduction", reduction);
  const Tensor weights = total([&](const Indices& i) { return unless_ignored(i, weight(i)); });
  return map(node, {total(loss), weights}, [](const Scalars& sums) { return sums[0] / sums[1]; });
}

Tensor scores_input(Node& node) {
  Tensor scores = node.float_input(0);
  require_least_rank(scores, 2, "its scores");
  return scores;
}

void negative_log_likelihood_loss(Node& node) {
  node.produce(likelihood_loss(node, scores_input(node)));
}

void softmax_cross_entropy_loss(Node& node) {
  const Tensor logarithms = log_softmax_along(node, scores_input(node), {1});
  node.produce(likelihood_loss(node, logarithms));
  node.produce(logarithms);
}

}  // namespace

Operators loss_operators() {
  return {
      {"NegativeLogLikelihoodLoss", negative_log_likelihood_loss},
      {"SoftmaxCrossEntropyLoss", softmax_cross_entropy_loss},
  };
}

}  // namespace anyshape::onnx
