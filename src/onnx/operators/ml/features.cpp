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

Scalar matches(const Scalar& x, const Scalar& key) {
  return is_float(x->type) ? either(equal(x, key), both(is_nan(x), is_nan(key))) : equal(x, key);
}

void imputer(Node& node) {
  const Tensor x = node.input(0);
  const Scalar real = tensor::constant(x.type, node.real("replaced_value_float", 0));
  const Scalar whole =
      tensor::integer_constant(DType::i64, node.integer("replaced_value_int64", 0));
  const Tensor reals = list_tensor(node, node.reals("imputed_value_floats"));
  const Tensor integers = list_tensor(node, node.integers("imputed_value_int64s"));
  const Scalar missing = is_float(x.type) ? real : cast(x.type, whole);
  node.produce(map(node, {x, per_feature(node, x, is_float(x.type) ? reals : integers)},
                   [&](const Scalars& v) { return select(matches(v[0], missing), v[1], v[0]); }));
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

void refuse_strings(Node& node, std::initializer_list<std::string_view> attributes) {
  for (const std::string_view name : attributes) {
    if (!node.texts(name).empty()) unsupported("its {} are strings, which are not supported", name);
  }
}

void one_hot_encoder(Node& node) {
  refuse_strings(node, {"cats_strings"});
  const Tensor x = node.input(0);
  const Tensor categories = list_tensor(node, node.integers("cats_int64s"));
  const Tensor hot = node.builder.compute(join(x.shape, categories.shape), [&](const Indices& i) {
    return cast(DType::f32,
                equal(cast(DType::i64, x.at(part(i, 0, x.rank()))), categories.at({i.back()})));
  });
  if (!node.flag("zeros", true)) {
    const Tensor found = reduce_axes(node, hot.shape, {x.rank()}, false, Reducer::sum,
                                     [&](const Indices& i) { return hot.at(i); });
    const Expr is_unknown = read_greatest(node, x.shape, [&](const Indices& i) {
      return cast(DType::i32, equal(found.at(i), tensor::constant(DType::f32, 0)));
    });
    node.facts.require(-is_unknown, {"a value is none of its categories, and its zeros is 0"});
  }
  node.produce(hot);
}

/// The list `name`, in whichever of its forms the node has it.
Tensor list_in_any_form(Node& node, const std::string& name) {
  if (node.has(name + "_tensor")) return flatten(node, node.tensor(name + "_tensor"));
  if (node.has(name + "_floats")) return list_tensor(node, node.reals(name + "_floats"));
  return list_tensor(node, node.integers(name + "_int64s"));
}

void label_encoder(Node& node) {
  refuse_strings(node, {"classes_strings", "keys_strings", "values_strings"});
  const Tensor x = node.input(0);
  const Tensor keys = list_in_any_form(node, "keys");
  const Tensor values = list_in_any_form(node, "values");
  if (keys.type != x.type)
    invalid("its keys are {}, but its input is {}", onnx_name(keys.type), onnx_name(x.type));
  const Expr count =
      node.facts.require_equal(keys.shape[0], values.shape[0], {"it has {} keys, but {} values"});
  const Scalar real = tensor::constant(DType::f32, node.real("default_float", -0.0F));
  const Scalar whole = tensor::integer_constant(DType::i64, node.integer("default_int64", -1));
  node.ignore("default_string");
  Scalar otherwise = is_float(values.type) ? real : whole;
  if (node.has("default_tensor"))
    otherwise = only_element(node, node.tensor("default_tensor"), "its default");
  // Of equal keys the last counts.
  const Tensor found =
      node.builder.reduce(x.shape, Reducer::max, {count}, [&](const Indices& i, const Indices& r) {
        return select(matches(x.at(i), keys.at(r)), size_as(DType::i32, r[0]),
                      size_as(DType::i32, -1));
      });
  node.produce(map(node, found, [&](const Scalar& position) {
    return select(less(position, number(position, 0)), cast(values.type, otherwise),
                  gathered(node, values, {0}, {0}, {position}));
  }));
}

void zip_map(Node& node) {
  const Tensor keys = class_labels(node, "classlabels_int64s");
  const Tensor values = feature_rows(node, DType::f32);
  node.facts.require_equal(keys.shape[0], values.shape[1], {"it has {} labels for {} values"});
  node.produce_operand(Maps{keys.value, values.value});
}

}  // namespace

Operators feature_operators() {
  return {
      {"ai.onnx.ml.ArrayFeatureExtractor", array_feature_extractor},
      {"ai.onnx.ml.Binarizer", binarizer},
      {"ai.onnx.ml.FeatureVectorizer", feature_vectorizer},
      {"ai.onnx.ml.Imputer", imputer},
      {"ai.onnx.ml.LabelEncoder", label_encoder},
      {"ai.onnx.ml.Normalizer", normalizer},
      {"ai.onnx.ml.OneHotEncoder", one_hot_encoder},
      {"ai.onnx.ml.Scaler", scaler},
      {"ai.onnx.ml.ZipMap", zip_map},
  };
}

}  // namespace anyshape::onnx
