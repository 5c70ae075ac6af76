// Operators whose elements come from attributes or from their own indices.

#include <algorithm>
#include <cmath>

#include "onnx/operators/common.h"
#include "onnx/operators/nn/positions.h"
#include "onnx/operators/text/strings.h"
#include "onnx/proto/tensor_reader.h"

namespace anyshape::onnx {
namespace {

/// Its indices are a coordinate for each axis, or positions in the flattened tensor.
Tensor densify(Node& node, const SparseArray& sparse) {
  const Shape shape(sparse.shape.begin(), sparse.shape.end());
  const Tensor values = node.builder.constant(sparse.values);
  const Tensor indices = node.builder.constant(sparse.indices);
  const Expr count = sym::product(shape);
  const Tensor zeros = node.builder.compute(
      {count}, [&](const Indices&) { return tensor::constant_bits(values.type, 0); });
  if (sym::product(values.shape) == 0) return node.builder.reshape(zeros, shape);
  require_rank(values, 1, "its values");
  const bool is_flat = indices.shape == values.shape;
  if (count == 0 || !is_signed_integer(indices.type) ||
      (!is_flat && indices.shape != join(values.shape, {std::ssize(shape)}))) {
    invalid("its indices do not fit its values");
  }
  const Tensor positions = node.builder.compute(values.shape, [&](const Indices& i) {
    if (is_flat) return node.builder.checked_index(cast(DType::i64, indices.at(i)), count);
    Scalar position = tensor::index_value(0);
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      position =
          position * tensor::index_value(shape[axis]) +
          node.builder.checked_index(cast(DType::i64, indices.at({i[0], axis})), shape[axis]);
    }
    return position;
  });
  return node.builder.reshape(scatter_along(node, zeros, positions, values, 0), shape);
}

void constant(Node& node) {
  if (node.has("value")) {
    node.produce(node.tensor("value"));
  } else if (node.has("sparse_value")) {
    node.produce(densify(node, node.sparse_array("sparse_value")));
  } else if (node.has("value_float")) {
    node.produce(
        node.builder.reshape(list_tensor(node, std::vector{node.real("value_float")}), {}));
  } else if (node.has("value_floats")) {
    node.produce(list_tensor(node, node.reals("value_floats")));
  } else if (node.has("value_int")) {
    node.produce(
        node.builder.reshape(list_tensor(node, std::vector{node.integer("value_int")}), {}));
  } else if (node.has("value_ints")) {
    node.produce(list_tensor(node, node.integers("value_ints")));
  } else if (node.has("value_string")) {
    node.produce(node.builder.from_elements(DType::string, {},
                                            {string_constant(node, node.text("value_string"))}));
  } else if (node.has("value_strings")) {
    node.produce(node.builder.constant(node.strings("value_strings")));
  } else {
    invalid("it has no value");
  }
}

void constant_of_shape(Node& node) {
  Shape shape = node.sizes_input(0, "its shape");
  for (Expr& extent : shape) {
    extent = node.builder.require_extent(extent, {"it has a size of {}", {extent}});
  }
  Scalar value = node.has("value") ? only_element(node, node.tensor("value"), "its value")
                                   : tensor::constant(DType::f32, 0);
  node.produce(node.builder.compute(shape, [&](const Indices&) { return value; }));
}

/// The value of a float input that holds a whole number, if that number is derived from sizes.
std::optional<Expr> whole_input(Node& node, int position) {
  const Tensor real = node.input(position);
  Scalar element = only_element(node, real, "each operand");
  if (const auto known = node.known_number(real); known && *known == std::floor(*known)) {
    element = tensor::cast(DType::i64, element);
    return static_cast<int64_t>(element->bits);
  }
  while (element->op == ScalarOp::cast && size_of(element->type) >= 4) {
    element = element->operands[0];
  }
  if (element->op != ScalarOp::index) return std::nullopt;
  return element->indices[0];
}

Expr range_length(Node& node, const Expr& start, const Expr& limit, const Expr& delta) {
  if (delta == 0) invalid("it has a step of 0");
  if (node.facts.is_local(delta)) {
    node.facts.require(absolute(delta) - 1, {"it has a step of 0"});
    const Expr distance = sym::select(delta, limit - start, start - limit);
    return node.builder.name_size(
        sym::ceil_div(sym::max(distance, 0), sym::max(absolute(delta), 1)), any_size);
  }
  const bool is_falling = node.facts.holds(-delta - 1) == sym::Answer::yes;
  const Expr step = is_falling ? -delta : delta;
  node.facts.require(step - 1, {"it has a step of {}", {delta}});
  const Expr distance = is_falling ? start - limit : limit - start;
  return sym::ceil_div(
      node.facts.holds(distance) == sym::Answer::yes ? distance : sym::max(distance, 0), step);
}

/// The size that a float `value` of one element truncates to.
Expr read_truncated(Node& node, const Scalar& value) {
  return node.builder.read_sizes(
      node.builder.compute({}, [&](const Indices&) { return tensor::cast(DType::i64, value); }))[0];
}

Tensor range_of_any_floats(Node& node) {
  const auto operand = [&](int position) {
    return only_element(node, node.input(position), "each operand");
  };
  const Scalar start = operand(0);
  const Scalar delta = operand(2);
  const Scalar steps =
      tensor::cast(DType::f64, operand(1) - start) / tensor::cast(DType::f64, delta);
  const Expr count = read_truncated(node, unary(ScalarOp::ceil, steps));
  node.facts.require((int64_t{1} << 60) - sym::max(count, 0), {"it has no end"});
  const Expr length = node.builder.name_size(sym::max(count, 0), any_size);
  return node.builder.compute(
      {length}, [&](const Indices& i) { return start + size_as(start->type, i[0]) * delta; });
}

void range(Node& node) {
  const Tensor first = node.input(0);
  const DType type = first.type;
  if (node.type("stash_type", DType::f32) != DType::f32)
    unsupported("only a stash_type of float is supported");
  const auto start = node.known_number(first);
  const auto limit = node.known_number(node.input_like(1, first));
  const auto delta = node.known_number(node.input_like(2, first));
  if (is_float(type) && start && limit && delta) {
    const double distance =
        type == DType::f32 ? static_cast<float>(*limit - *start) : *limit - *start;
    const double length = std::max(std::ceil(distance / *delta), 0.0);
    if (!(length < 0x1p60)) invalid("it has no end");
    node.produce(node.builder.compute({static_cast<int64_t>(length)}, [&](const Indices& i) {
      return tensor::constant(type, *start) + size_as(type, i[0]) * tensor::constant(type, *delta);
    }));
    return;
  }
  const auto operand = [&](int position) {
    return is_float(type) ? whole_input(node, position) : node.size_input(position, "its length");
  };
  const std::optional<Expr> origin = operand(0);
  const std::optional<Expr> end = operand(1);
  const std::optional<Expr> step = operand(2);
  if (!origin || !end || !step) return node.produce(range_of_any_floats(node));
  node.produce(node.builder.compute(
      {range_length(node, *origin, *end, *step)},
      [&](const Indices& i) { return size_as(type, *origin + i[0] * *step); }));
}

void eye_like(Node& node) {
  const Tensor x = node.input(0);
  require_rank(x, 2, "its input");
  const DType type = node.type("dtype", x.type);
  const int64_t diagonal = node.integer("k", 0);
  node.produce(node.builder.compute(x.shape, [&](const Indices& i) {
    return tensor::cast(type,
                        equal(tensor::index_value(i[1] - i[0]), tensor::index_value(diagonal)));
  }));
}

void trilu(Node& node) {
  const Tensor x = node.input(0);
  require_least_rank(x, 2, "its input");
  const bool is_upper = node.flag("upper", true);
  const Scalar diagonal = node.has_input(1)
                              ? tensor::cast(DType::i64, only_element(node, node.input(1), "its k"))
                              : tensor::index_value(0);
  node.produce(node.builder.compute(x.shape, [&](const Indices& i) {
    const Scalar offset = tensor::index_value(i.back() - i[i.size() - 2]);
    const Scalar keeps = is_upper ? less_equal(diagonal, offset) : less_equal(offset, diagonal);
    return select(keeps, x.at(i), tensor::constant(x.type, 0));
  }));
}

void one_hot(Node& node) {
  const Tensor indices = node.input(0);
  const Tensor values = node.input(2);
  require_rank(values, 1, "its values");
  node.facts.require_equal(values.shape[0], 2, {"it has {} values, not {}"});
  std::optional<Expr> given =
      is_float(node.input(1).type) ? whole_input(node, 1) : node.size_input(1, "its depth");
  if (!given) given = read_truncated(node, only_element(node, node.input(1), "its depth"));
  const Expr depth =
      node.builder.require_extent(*given - 1, {"it has a depth of {}", {*given}}) + 1;
  const int axis = normalize_axis(node.integer("axis", -1), indices.rank() + 1);
  const Shape shape = join(join(part(indices.shape, 0, axis), {depth}), part(indices.shape, axis));
  node.produce(node.builder.compute(shape, [&](const Indices& i) {
    const Scalar index =
        tensor::cast(DType::i64, indices.at(join(part(i, 0, axis), part(i, axis + 1))));
    const Scalar is_hot = either(equal(index, tensor::index_value(i[axis])),
                                 equal(index, tensor::index_value(i[axis] - depth)));
    return select(is_hot, values.at({1}), values.at({0}));
  }));
}

}  // namespace

Operators generator_operators() {
  return {
      {"Constant", constant}, {"ConstantOfShape", constant_of_shape},
      {"EyeLike", eye_like},  {"OneHot", one_hot},
      {"Range", range},       {"Trilu", trilu},
  };
}

}  // namespace anyshape::onnx
