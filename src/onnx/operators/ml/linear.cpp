// Linear models.

#include "onnx/operators/ml/linear.h"

#include "onnx/operators/math/products.h"
#include "onnx/operators/registry.h"
#include "onnx/operators/tensor/permute.h"

namespace anyshape::onnx {
namespace {

Tensor linear_scores(Node& node, int64_t count) {
  const Tensor x = feature_rows(node, DType::f32);
  const Tensor matrix = matrix_for(node, x, "coefficients", count);
  return plus(node, products_with_rows(node, x, matrix), node.reals("intercepts"));
}

void linear_regressor(Node& node) {
  const Tensor scores = linear_scores(node, node.integer("targets", 1));
  node.produce(transform_scores(node, scores, node.text("post_transform", "NONE")));
}

void linear_classifier(Node& node) {
  node.ignore("multi_class");
  const Tensor labels = class_labels(node, "classlabels_ints");
  const int64_t intercepts = std::ssize(node.reals("intercepts"));
  const Tensor scores = linear_scores(node, intercepts > 0 ? intercepts : labels.shape[0].offset());
  const std::string_view transform = node.text("post_transform", "NONE");
  if (scores.shape[1] != 1 || labels.shape[0] != 2) {
    node.produce(best_labels(node, scores, labels));
    return node.produce(transform_scores(node, scores, transform));
  }
  node.produce(binary_labels(node, scores, 0, labels));
  node.produce(transform_scores(node, with_complement(node, scores, 0), transform));
}

}  // namespace

Tensor matrix_for(Node& node, const Tensor& x, std::string_view name, int64_t count) {
  const std::vector<float> values = node.reals(name);
  if (count < 1 || std::ssize(values) % count != 0) {
    invalid("its {} {} do not make {} rows", values.size(), name, count);
  }
  const int64_t features = std::ssize(values) / count;
  node.facts.require_equal(x.shape[1], features, {"its input has {} features, but it takes {}"});
  return node.builder.reshape(list_tensor(node, values), {count, features});
}

Tensor products_with_rows(Node& node, const Tensor& x, const Tensor& matrix) {
  return matrix_products(node, x, move_axis(node, matrix, 0, 1)).sum(node);
}

Tensor plus(Node& node, const Tensor& scores, const std::vector<float>& intercepts) {
  if (intercepts.empty()) return scores;
  node.facts.require_equal(std::ssize(intercepts), scores.shape[1],
                           {"it has {} intercepts for {} scores"});
  return map(node, {scores, list_tensor(node, intercepts)},
             [](const Scalars& x) { return x[0] + x[1]; });
}

Operators linear_model_operators() {
  return {{"ai.onnx.ml.LinearClassifier", linear_classifier},
          {"ai.onnx.ml.LinearRegressor", linear_regressor}};
}

}  // namespace anyshape::onnx
