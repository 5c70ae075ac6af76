// Linear models and support-vector regression.

#include "onnx/operators/math/products.h"
#include "onnx/operators/ml/scores.h"
#include "onnx/operators/registry.h"
#include "onnx/operators/tensor/permute.h"

namespace anyshape::onnx {
namespace {

/// The attribute `name`, as `count` rows of the features of `x`.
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

/// [rows, support vectors]
Tensor kernel_values(Node& node, const Tensor& x, const Tensor& vectors) {
  const std::string_view kernel = node.text("kernel_type", "LINEAR");
  std::vector<float> parameters = node.reals("kernel_params");
  parameters.resize(3);
  const auto parameter = [&](int which) { return tensor::constant(DType::f32, parameters[which]); };
  if (kernel == "RBF") {
    const Tensor squares = node.builder.reduce(
        {x.shape[0], vectors.shape[0]}, Reducer::sum, {vectors.shape[1]},
        [&](const Indices& i, const Indices& r) {
          const Scalar difference = x.at({i[0], r[0]}) - vectors.at({i[1], r[0]});
          return difference * difference;
        });
    return map(node, squares, [&](const Scalar& square) {
      return unary(ScalarOp::exp, unary(ScalarOp::neg, parameter(0)) * square);
    });
  }
  Tensor products = products_with_rows(node, x, vectors);
  if (kernel == "LINEAR") return products;
  if (kernel != "POLY" && kernel != "SIGMOID") invalid("its kernel_type '{}' is unknown", kernel);
  return map(node, products, [&](const Scalar& product) {
    const Scalar line = product * parameter(0) + parameter(1);
    return kernel == "POLY" ? tensor::apply(ScalarOp::pow, {line, parameter(2)})
                            : unary(ScalarOp::tanh, line);
  });
}

void svm_regressor(Node& node) {
  Tensor x = feature_rows(node, DType::f32);
  if (const int64_t count = node.integer("n_supports", 0); count > 0) {
    x = kernel_values(node, x, matrix_for(node, x, "support_vectors", count));
  }
  for (const std::string_view name : {"kernel_type", "kernel_params", "support_vectors"})
    node.ignore(name);
  Tensor scores = plus(node, products_with_rows(node, x, matrix_for(node, x, "coefficients", 1)),
                       node.reals("rho"));
  if (node.flag("one_class")) {
    scores = map(node, scores, [](const Scalar& s) {
      return select(less(number(s, 0), s), number(s, 1), number(s, -1));
    });
  }
  node.produce(transform_scores(node, scores, node.text("post_transform", "NONE")));
}

}  // namespace

Operators linear_model_operators() {
  return {{"ai.onnx.ml.LinearClassifier", linear_classifier},
          {"ai.onnx.ml.LinearRegressor", linear_regressor},
          {"ai.onnx.ml.SVMRegressor", svm_regressor}};
}

}  // namespace anyshape::onnx
