// Support-vector machines, as LIBSVM defines them.

#include <algorithm>
#include <numeric>

#include "onnx/control/control_flow.h"
#include "onnx/operators/math/activation.h"
#include "onnx/operators/ml/linear.h"
#include "onnx/operators/nn/positions.h"

namespace anyshape::onnx {
namespace {

/// [rows, support vectors]
Tensor kernel_values(Node& node, const Tensor& x, const Tensor& vectors) {
  const std::string_view kernel = node.text("kernel_type", "LINEAR");
  std::vector<float> parameters = node.reals("kernel_params");
  parameters.resize(3);
  const auto parameter = [&](int which) { return tensor::constant(DType::f32, parameters[which]); };
  if (kernel == "RBF") {
    return map(node, squared_distances(node, x, vectors), [&](const Scalar& square) {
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

/// The position of the classifier between the classes `first` < `second`.
Expr pair_of(const Expr& first, const Expr& second, int64_t classes) {
  return sym::floor_div(first * (2 * classes - first - 1), 2) + second - first - 1;
}

/// [rows, pairs of classes]. A score is positive where the first class of its pair wins.
Tensor pair_scores(Node& node, const Tensor& x, const std::vector<int64_t>& counts) {
  if (std::ranges::min(counts) < 0 || std::ranges::max(counts) > INT32_MAX) {
    invalid("its vectors_per_class are no counts");
  }
  const int64_t classes = std::ssize(counts);
  std::vector<int64_t> starts(classes + 1);
  std::partial_sum(counts.begin(), counts.end(), starts.begin() + 1);
  const int64_t vectors = starts.back();
  const std::vector<float> coefficients = node.reals("coefficients");
  if (classes < 2 || std::ssize(coefficients) != (classes - 1) * vectors) {
    invalid("it has {} coefficients for {} classes and {} vectors", coefficients.size(), classes,
            vectors);
  }
  // A class's vectors have a row of coefficients for each other class.
  std::vector<float> matrix;
  for (int64_t first = 0; first < classes; ++first) {
    for (int64_t second = first + 1; second < classes; ++second) {
      const auto row = matrix.insert(matrix.end(), vectors, 0);
      for (const auto& [own, line] : {std::pair(first, second - 1), std::pair(second, first)}) {
        std::copy_n(coefficients.begin() + line * vectors + starts[own], counts[own],
                    row + starts[own]);
      }
    }
  }
  const Tensor kernels = kernel_values(node, x, matrix_for(node, x, "support_vectors", vectors));
  const Tensor weights =
      node.builder.reshape(list_tensor(node, matrix), {classes * (classes - 1) / 2, vectors});
  return plus(node, products_with_rows(node, kernels, weights), node.reals("rho"));
}

/// [rows, classes, classes]: how far each class beats each other, from 0 to 1, given that for the
/// first class of each pair. The diagonal is 0.
Tensor contests(Node& node, const Tensor& of_first, int64_t classes) {
  return node.builder.compute({of_first.shape[0], classes, classes}, [&](const Indices& i) {
    const Expr pair = pair_of(sym::min(i[1], i[2]), sym::max(i[1], i[2]), classes);
    const Scalar share = of_first.at({i[0], sym::min(sym::max(pair, 0), of_first.shape[1] - 1)});
    return select(tensor::holds(equality(i[1], i[2])), number(share, 0),
                  select(tensor::holds(i[2] - i[1]), share, number(share, 1) - share));
  });
}

/// Pairwise coupling, by the second method of Wu, Lin and Weng: coordinate descent on pᵀQp. An
/// iteration moves one coordinate, and a row rests once it is close enough at the start of a sweep.
Tensor couple(Node& node, const Tensor& r, int64_t classes) {
  constexpr int64_t most_sweeps = 100;
  Builder& builder = node.builder;
  const Shape rows{r.shape[0]};
  const Shape shape{r.shape[0], classes};
  const auto real = [](double value) { return tensor::constant(DType::f32, value); };
  const auto over_classes = [&](const Shape& outer, Reducer reducer, const auto& element) {
    return builder.reduce(outer, reducer, {classes},
                          [&](const Indices& i, const Indices& k) { return element(i, k[0]); });
  };
  const Tensor diagonal = over_classes(shape, Reducer::sum, [&](const Indices& i, const Expr& k) {
    return r.at({i[0], k, i[1]}) * r.at({i[0], k, i[1]});
  });
  const Tensor q = builder.compute(r.shape, [&](const Indices& i) {
    return select(tensor::holds(equality(i[1], i[2])), diagonal.at({i[0], i[1]}),
                  real(-1) * r.at(i) * r.at({i[0], i[2], i[1]}));
  });
  const auto filled = [&](const Shape& extents, double value) {
    return builder.compute(extents, [&](const Indices&) { return real(value); });
  };
  const auto step = [&](const Expr& iteration, const Tensors& carried) {
    const Tensor& p = carried[0];
    const Expr t = sym::mod(iteration, classes);
    const Tensor qp = over_classes(shape, Reducer::sum, [&](const Indices& i, const Expr& k) {
      return q.at({i[0], i[1], k}) * p.at({i[0], k});
    });
    const Tensor pqp = over_classes(rows, Reducer::sum, [&](const Indices& i, const Expr& k) {
      return p.at({i[0], k}) * qp.at({i[0], k});
    });
    const Tensor error = over_classes(rows, Reducer::max, [&](const Indices& i, const Expr& k) {
      return unary(ScalarOp::abs, qp.at({i[0], k}) - pqp.at(i));
    });
    const Tensor moves = builder.compute(rows, [&](const Indices& i) {
      const Scalar is_far = less_equal(real(0.005 / static_cast<double>(classes)), error.at(i));
      return select(tensor::holds(-t), cast(DType::f32, is_far), carried[1].at(i));
    });
    const Tensor next = builder.compute(shape, [&](const Indices& i) {
      const Scalar change =
          moves.at({i[0]}) * (pqp.at({i[0]}) - qp.at({i[0], t})) / diagonal.at({i[0], t});
      return (p.at(i) + select(tensor::holds(equality(i[1], t)), change, real(0))) /
             (real(1) + change);
    });
    const Expr any_moves =
        read_greatest(node, rows, [&](const Indices& i) { return cast(DType::i32, moves.at(i)); });
    return Iteration{.carried = {next, moves}, .proceed = any_moves - 1};
  };
  return repeat(builder, most_sweeps * classes,
                {filled(shape, 1 / static_cast<double>(classes)), filled(rows, 1)}, step)[0];
}

void svm_classifier(Node& node) {
  const Tensor labels = class_labels(node, "classlabels_ints");
  const std::vector<int64_t> counts = node.integers("vectors_per_class");
  if (counts.empty()) unsupported("it has no support vectors; export it as a LinearClassifier");
  const int64_t classes = std::ssize(counts);
  const Tensor scores = pair_scores(node, feature_rows(node, DType::f32), counts);
  const Tensor wins = contests(
      node, map(node, scores, [](const Scalar& s) { return cast(s->type, less(number(s, 0), s)); }),
      classes);
  const Tensor votes = reduce_axes(node, wins.shape, {2}, false, Reducer::sum,
                                   [&](const Indices& i) { return wins.at(i); });
  node.produce(best_labels(node, votes, labels));

  const std::string_view transform = node.text("post_transform", "NONE");
  const std::vector<float> slopes = node.reals("prob_a");
  const std::vector<float> offsets = node.reals("prob_b");
  if (slopes.empty()) {
    return node.produce(classes == 2 ? with_complement(node, scores, transform == "NONE" ? 0 : 1)
                                     : transform_scores(node, scores, transform));
  }
  const Tensor chances = map(
      node, {scores, list_tensor(node, slopes), list_tensor(node, offsets)}, [](const Scalars& x) {
        const Scalar chance = sigmoid(unary(ScalarOp::neg, x[0] * x[1] + x[2]));
        return minimum(maximum(chance, number(chance, 1e-7)), number(chance, 1 - 1e-7));
      });
  node.produce(
      transform_scores(node, couple(node, contests(node, chances, classes), classes), transform));
}

}  // namespace

Operators svm_operators() {
  return {{"ai.onnx.ml.SVMClassifier", svm_classifier}, {"ai.onnx.ml.SVMRegressor", svm_regressor}};
}

}  // namespace anyshape::onnx
