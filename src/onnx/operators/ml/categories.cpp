// The operators of ai.onnx.ml on categories and maps. Strings are handles, so each is a lookup of
// numbers.

#include <algorithm>
#include <cstring>

#include "onnx/operators/math/cast.h"
#include "onnx/operators/ml/scores.h"
#include "onnx/operators/nn/positions.h"
#include "onnx/operators/tensor/gather.h"
#include "onnx/operators/text/strings.h"

namespace anyshape::onnx {
namespace {

/// Keys that lie this close together get a table with an entry for every number between them.
constexpr uint64_t widest_table = 1U << 22U;

template <typename Element>
Array array_of(DType type, const std::vector<Element>& values) {
  return {type, {std::ssize(values)}, Bytes::copy(values.data(), values.size() * sizeof(Element))};
}

Array integers_of(Node& node, std::string_view name) {
  return array_of(DType::i64, node.integers(name));
}

/// The list `name`, in whichever of its forms the node has it.
Array list_in_any_form(Node& node, const std::string& name) {
  if (node.has(name + "_tensor")) {
    Array array = node.array(name + "_tensor");
    array.shape = {static_cast<int64_t>(array.bytes.size) / size_of(array.type)};
    return array;
  }
  if (node.has(name + "_floats")) return array_of(DType::f32, node.reals(name + "_floats"));
  Array integers = integers_of(node, name + "_int64s");
  Array strings = node.strings(name + "_strings");
  return strings.bytes.size > 0 ? strings : integers;
}

/// For each element of `x`, the i32 position of the last key that it equals, or −1.
Tensor positions_among(Node& node, const Tensor& x, const Array& keys) {
  if (keys.type != x.type) {
    invalid("its keys are {}, but its input is {}", onnx_name(keys.type), onnx_name(x.type));
  }
  const Scalar none = size_as(DType::i32, -1);
  std::vector<int64_t> numbers(x.type == DType::i64 || x.type == DType::string ? keys.shape[0] : 0);
  if (!numbers.empty()) std::memcpy(numbers.data(), keys.bytes.data, keys.bytes.size);
  const int64_t least = numbers.empty() ? 0 : std::ranges::min(numbers);
  const int64_t most = numbers.empty() ? 0 : std::ranges::max(numbers);
  if (numbers.empty() || static_cast<uint64_t>(most) - least >= widest_table) {
    const Tensor list = node.builder.constant(keys);
    const Tensor found = node.builder.reduce(
        x.shape, Reducer::max, list.shape, [&](const Indices& i, const Indices& r) {
          return select(same_value(x.at(i), list.at(r)), size_as(DType::i32, r[0]), none);
        });
    return map(node, found, [&](const Scalar& position) { return maximum(position, none); });
  }
  std::vector<int32_t> positions(most - least + 1, -1);
  for (int32_t i = 0; i < std::ssize(numbers); ++i) positions[numbers[i] - least] = i;
  const Tensor table = list_tensor(node, positions);
  return map(node, x, [&](const Scalar& given) {
    const Scalar key = tensor::bitcast(DType::i64, given);
    const Scalar first = tensor::integer_constant(DType::i64, least);
    const Scalar inside = minimum(maximum(key, first), tensor::integer_constant(DType::i64, most));
    return select(equal(inside, key), gathered(node, table, {0}, {0}, {inside - first}), none);
  });
}

Scalar default_of(Node& node, DType type) {
  const Scalar real = tensor::constant(DType::f32, node.real("default_float", -0.0F));
  const Scalar whole = tensor::integer_constant(DType::i64, node.integer("default_int64", -1));
  const std::string_view text = node.text("default_string", "_Unused");
  if (node.has("default_tensor")) {
    const Tensor given = cast_tensor(node, node.tensor("default_tensor"), type);
    return only_element(node, given, "its default");
  }
  if (type == DType::string) return string_constant(node, text);
  return cast(type, is_float(type) ? real : whole);
}

void look_up(Node& node, const Array& keys, const Array& values) {
  if (keys.shape != values.shape) {
    invalid("it has {} keys, but {} values", keys.shape[0], values.shape[0]);
  }
  const Tensor table = node.builder.constant(values);
  const Scalar otherwise = default_of(node, values.type);
  node.produce(map(node, positions_among(node, node.input(0), keys), [&](const Scalar& position) {
    if (values.shape[0] == 0) return Scalar(otherwise);
    return select(is_negative(position), otherwise, gathered(node, table, {0}, {0}, {position}));
  }));
}

/// From strings to integers or the reverse, as the input's type says.
void look_up_either_way(Node& node, const Array& strings, const Array& integers) {
  const bool from_strings = node.input(0).type == DType::string;
  look_up(node, from_strings ? strings : integers, from_strings ? integers : strings);
}

void label_encoder(Node& node) {
  if (!node.has("classes_strings")) {
    return look_up(node, list_in_any_form(node, "keys"), list_in_any_form(node, "values"));
  }
  const Array classes = node.strings("classes_strings");
  std::vector<int64_t> positions(classes.shape[0]);
  for (int64_t i = 0; i < std::ssize(positions); ++i) positions[i] = i;
  look_up_either_way(node, classes, array_of(DType::i64, positions));
}

void category_mapper(Node& node) {
  look_up_either_way(node, node.strings("cats_strings"), integers_of(node, "cats_int64s"));
}

void one_hot_encoder(Node& node) {
  const Array categories = list_in_any_form(node, "cats");
  const Tensor given = node.input(0);
  const Tensor positions =
      positions_among(node, cast_tensor(node, given, categories.type), categories);
  if (!node.flag("zeros", true)) {
    const Expr is_unknown = read_greatest(node, given.shape, [&](const Indices& i) {
      return cast(DType::i32, is_negative(positions.at(i)));
    });
    node.facts.require(-is_unknown, {"a value is none of its categories, and its zeros is 0"});
  }
  node.produce(
      node.builder.compute(join(given.shape, {categories.shape[0]}), [&](const Indices& i) {
        return cast(DType::f32,
                    equal(positions.at(part(i, 0, given.rank())), size_as(DType::i32, i.back())));
      }));
}

/// The keys and the values of the input, which is one map.
std::pair<Tensor, Tensor> map_input(Node& node) {
  const Operand operand = node.operand(0);
  const auto* maps = std::get_if<Maps>(&operand);
  if (maps == nullptr || node.builder.get(maps->values).rank() != 1)
    invalid("its input must be a map");
  return {node.builder.get(maps->keys), node.builder.get(maps->values)};
}

/// A row of `width` times `padding`, with `values` at `positions`. A position of −1 drops its
/// value.
Tensor spread_row(Node& node, const Tensor& positions, const Tensor& values, const Expr& width,
                  const Scalar& padding) {
  const Tensor row = node.builder.compute({width + 1}, [&](const Indices&) { return padding; });
  const Tensor places = map(node, positions, [&](const Scalar& position) {
    return cast(DType::i64, position) + tensor::index_value(1);
  });
  return insert_axes(node, narrow(node, scatter_along(node, row, places, values, 0), 0, 1, width),
                     {0});
}

void dict_vectorizer(Node& node) {
  const auto [keys, values] = map_input(node);
  const Array strings = node.strings("string_vocabulary");
  const Array integers = integers_of(node, "int64_vocabulary");
  const Array& vocabulary = keys.type == DType::string ? strings : integers;
  node.produce(spread_row(node, positions_among(node, keys, vocabulary), values,
                          vocabulary.shape[0], tensor::constant_bits(values.type, 0)));
}

void cast_map(Node& node) {
  const std::pair<Tensor, Tensor> given = map_input(node);
  const Tensor& keys = given.first;
  if (keys.type != DType::i64) invalid("its keys must be int64, not {}", onnx_name(keys.type));
  const std::string_view to = node.text("cast_to", "TO_FLOAT");
  if (to != "TO_FLOAT" && to != "TO_INT64" && to != "TO_STRING")
    invalid("its cast_to '{}' is unknown", to);
  const DType type = to == "TO_FLOAT" ? DType::f32 : to == "TO_INT64" ? DType::i64 : DType::string;
  const bool converts = (given.second.type == DType::string) != (type == DType::string);
  const Tensor values = (converts ? convert_strings : cast_tensor)(node, given.second, type);
  const int64_t width = node.integer("max_map", 1);
  if (node.text("map_form", "DENSE") == "DENSE") {
    const Tensor order = sorted_positions(node, keys, 0, false, keys.shape[0]);
    return node.produce(insert_axes(node, slices_at(node, values, 0, order), {0}));
  }
  if (width < 1 || width > INT32_MAX) invalid("its max_map is {}", width);
  const Tensor positions = map(node, keys, [&](const Scalar& key) {
    const Scalar none = tensor::index_value(-1);
    return select(less(key, tensor::index_value(width)), maximum(key, none), none);
  });
  node.produce(spread_row(
      node, positions, values, width,
      type == DType::string ? string_constant(node, "0.f") : tensor::constant_bits(type, 0)));
}

void zip_map(Node& node) {
  const Tensor keys = class_labels(node, "classlabels_int64s");
  const Tensor values = feature_rows(node, DType::f32);
  node.facts.require_equal(keys.shape[0], values.shape[1], {"it has {} labels for {} values"});
  node.produce_operand(Maps{keys.value, values.value});
}

}  // namespace

Operators category_operators() {
  return {{"ai.onnx.ml.CastMap", cast_map},
          {"ai.onnx.ml.CategoryMapper", category_mapper},
          {"ai.onnx.ml.DictVectorizer", dict_vectorizer},
          {"ai.onnx.ml.LabelEncoder", label_encoder},
          {"ai.onnx.ml.OneHotEncoder", one_hot_encoder},
          {"ai.onnx.ml.ZipMap", zip_map}};
}

}  // namespace anyshape::onnx
