// The operators of ai.onnx.ml that prepare features.

#include <algorithm>

#include "onnx/operators/math/cast.h"
#include "onnx/operators/ml/scores.h"
#include "onnx/operators/nn/positions.h"
#include "onnx/operators/registry.h"
#include "onnx/operators/tensor/gather.h"

namespace anyshape::onnx {
namespace {

/// One value for all of `x`, or one for each feature along its last axis.
Tensor per_feature(Node& node, const Tensor& x, const Tensor& values) {
  if (values.shape[0] == 1) return cast_tensor(node, node.builder.reshape(values, {}), x.type);
  require_least_rank(x, 1, "its input");
  node.facts.require_equal(values.shape[0], x.shape.back(), {"it has {} values for {} features"});
  return cast_tensor(node, values, x.type);
}

void scaler(Node& node) {
  const Tensor given = node.input(0);
  const Tensor x = is_float(given.type) ? given : cast_tensor(node, given, DType::f32);
  const auto parameter = [&](std::string_view name, float otherwise) {
    return per_feature(
        node, x, list_tensor(node, node.has(name) ? node.reals(name) : std::vector{otherwise}));
  };
  node.produce(map(node, {x, parameter("offset", 0), parameter("scale", 1)},
                   [](const Scalars& v) { return cast(DType::f32, (v[0] - v[1]) * v[2]); }));
}

void binarizer(Node& node) {
  const float threshold = node.real("threshold", 0);
  node.produce(map(node, node.input(0), [&](const Scalar& x) {
    const Scalar real = is_float(x->type) ? x : cast(DType::f32, x);
    return cast(x->type, less(number(real, threshold), real));
  }));
}

void imputer(Node& node) {
  const Tensor x = node.input(0);
  const Scalar real = tensor::constant(x.type, node.real("replaced_value_float", 0));
  const Scalar whole =
      tensor::integer_constant(DType::i64, node.integer("replaced_value_int64", 0));
  const Tensor reals = list_tensor(node, node.reals("imputed_value_floats"));
  const Tensor integers = list_tensor(node, node.integers("imputed_value_int64s"));
  const Scalar missing = is_float(x.type) ? real : cast(x.type, whole);
  node.produce(
      map(node, {x, per_feature(node, x, is_float(x.type) ? reals : integers)},
          [&](const Scalars& v) { return select(same_value(v[0], missing), v[1], v[0]); }));
}

void normalizer(Node& node) {
  const std::string_view norm = node.text("norm", "MAX");
  if (norm != "MAX" && norm != "L1" && norm != "L2") invalid("its norm '{}' is unknown", norm);
  const Tensor x = feature_rows(node, DType::f32);
  const Tensor totals = reduce_axes(
      node, x.shape, {1}, true, norm == "MAX" ? Reducer::max : Reducer::sum, [&](const Indices& i) {
        if (norm == "MAX") return x.at(i);
        return norm == "L1" ? unary(ScalarOp::abs, x.at(i)) : x.at(i) * x.at(i);
      });
  const Tensor rows = map(node, {x, totals}, [&](const Scalars& v) {
    const Scalar divisor = norm == "L2" ? unary(ScalarOp::sqrt, v[1]) : v[1];
    return select(equal(divisor, number(divisor, 0)), v[0], v[0] / divisor);
  });
  node.produce(node.builder.reshape(rows, node.input(0).shape));
}

void array_feature_extractor(Node& node) {
  Tensor x = node.input(0);
  require_least_rank(x, 1, "its input");
  if (x.rank() == 1) x = insert_axes(node, x, {0});
  const Tensor positions = flatten(node, indices_input(node, 1));
  require_rows(node, x.shape.back(), positions);
  node.produce(slices_at(node, x, x.rank() - 1, positions));
}

void feature_vectorizer(Node& node) {
  const std::vector<int64_t> widths = node.integers("inputdimensions");
  if (widths.empty() || std::ssize(widths) != node.input_count() || std::ranges::min(widths) < 0) {
    invalid("its inputdimensions must have a size for each input");
  }
  std::vector<Tensor> parts;
  for (const Tensor& input : all_inputs(node)) {
    const Tensor x =
        input.rank() < 2
            ? node.builder.reshape(input, {1, sym::product(input.shape)})
            : node.builder.reshape(input, {input.shape[0], sym::product(part(input.shape, 1))});
    parts.push_back(node.builder.compute({x.shape[0], widths[parts.size()]}, [&](const Indices& i) {
      return cast(DType::f32, tensor::guarded_load(x.value, i, {x.shape[1] - 1 - i[1]},
                                                   tensor::constant(x.type, 0)));
    }));
  }
  node.produce(concatenate(node, parts, 1));
}

}  // namespace

Operators feature_operators() {
  return {
      {"ai.onnx.ml.ArrayFeatureExtractor", array_feature_extractor},
      {"ai.onnx.ml.Binarizer", binarizer},
      {"ai.onnx.ml.FeatureVectorizer", feature_vectorizer},
      {"ai.onnx.ml.Imputer", imputer},
      {"ai.onnx.ml.Normalizer", normalizer},
      {"ai.onnx.ml.Scaler", scaler},
  };
}

}  // namespace anyshape::onnx
