#include "onnx/operators/common.h"

#include <algorithm>

namespace anyshape::onnx {
namespace {

using sym::Answer;

bool may_be_one(const Facts& facts, const Expr& extent) {
  return facts.holds(extent - 1) != Answer::no && facts.holds(1 - extent) != Answer::no;
}

/// The limit k, if `clipped` is min(`extent`, k) and k is at least 2. The two then broadcast only
/// if `extent` ≤ k. This arises when a sequence is added to a slice of a position embedding table.
std::optional<Expr> clipping_limit(const Expr& extent, const Expr& clipped) {
  const sym::AtomNode* atom = clipped.atom();
  if (atom == nullptr || atom->kind != sym::AtomKind::min) return std::nullopt;
  for (const int side : {0, 1}) {
    const Expr& limit = atom->operands[1 - side];
    if (atom->operands[side] == extent && limit.range().min >= 2) return limit;
  }
  return std::nullopt;
}

/// Whether `whole` comes from a broadcast with `piece`, which has been checked.
bool includes(const Expr& whole, const Expr& piece) {
  const sym::AtomNode* atom = whole.atom();
  return atom != nullptr && atom->kind == sym::AtomKind::broadcast &&
         sym::broadcast(whole, piece) == whole;
}

/// Requires `extent` to be `target` or 1.
void require_stretchable(Facts& facts, const Expr& extent, const Expr& target,
                         const Reason& reason) {
  if (extent == 1 || extent == target) return;
  if (target == 1 || !may_be_one(facts, extent)) {
    facts.require_equal(extent, target, reason);
  } else {
    facts.require(sym::max(equality(extent, target), equality(extent, 1)), reason);
  }
}

template <typename T>
Tensor listed(Node& node, DType type, const std::vector<T>& values) {
  return node.builder.constant(
      Array{type, {std::ssize(values)}, Bytes::copy(values.data(), values.size() * sizeof(T))});
}

}  // namespace

int normalize_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) invalid("axis {} is outside a rank of {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<int> normalize_axes(const std::vector<int64_t>& axes, int rank) {
  std::vector<int> result;
  for (const int64_t axis : axes) {
    if (contains(result, normalize_axis(axis, rank))) invalid("it names axis {} twice", axis);
    result.push_back(normalize_axis(axis, rank));
  }
  return result;
}

std::vector<int> axis_range(int first, int last) {
  std::vector<int> axes;
  for (int axis = first; axis < last; ++axis) axes.push_back(axis);
  return axes;
}

bool contains(const std::vector<int>& axes, int axis) {
  return std::find(axes.begin(), axes.end(), axis) != axes.end();
}

void require_rank(const Tensor& tensor, int rank, std::string_view role) {
  if (tensor.rank() != rank) invalid("{} must have rank {}, not {}", role, rank, tensor.rank());
}

void require_least_rank(const Tensor& tensor, int rank, std::string_view role) {
  if (tensor.rank() < rank) {
    invalid("{} must have rank {} or more, not {}", role, rank, tensor.rank());
  }
}

Indices part(const Indices& list, int first, int last) {
  return {list.begin() + first, list.begin() + last};
}

Indices part(const Indices& list, int first) { return {list.begin() + first, list.end()}; }

Indices join(Indices front, const Indices& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Indices with(Indices list, int position, const Expr& entry) {
  list[position] = entry;
  return list;
}

Expr broadcast_extents(Facts& facts, const Expr& a, const Expr& b) {
  if (a == b || b == 1 || includes(a, b)) return a;
  if (a == 1 || includes(b, a)) return b;
  for (const auto& [extent, clipped] : {std::pair(a, b), std::pair(b, a)}) {
    if (const auto limit = clipping_limit(extent, clipped)) {
      facts.require_everywhere(
          *limit - extent,
          {"a size of {} does not broadcast with a slice of at most {}", {extent, *limit}});
      return extent;
    }
  }
  const Reason reason{"sizes {} and {} do not broadcast", {a, b}};
  const bool a_stretches = may_be_one(facts, a);
  const bool b_stretches = may_be_one(facts, b);
  if (!a_stretches && !b_stretches) return facts.require_equal(a, b, reason);
  if (a_stretches != b_stretches) {
    require_stretchable(facts, a_stretches ? a : b, a_stretches ? b : a, reason);
    return a_stretches ? b : a;
  }
  facts.require(sym::max(equality(a, b), sym::max(equality(a, 1), equality(b, 1))), reason);
  return sym::broadcast(a, b);
}

Shape broadcast_shapes(Facts& facts, const Shape& a, const Shape& b) {
  Shape result(std::max(a.size(), b.size()));
  for (size_t back = 1; back <= result.size(); ++back) {
    result[result.size() - back] =
        broadcast_extents(facts, back <= a.size() ? a[a.size() - back] : 1,
                          back <= b.size() ? b[b.size() - back] : 1);
  }
  return result;
}

void require_broadcast_to(Facts& facts, const Shape& shape, const Shape& target) {
  if (shape.size() > target.size()) {
    invalid("an operand of rank {} does not broadcast to rank {}", shape.size(), target.size());
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Expr& wanted = target[target.size() - shape.size() + axis];
    require_stretchable(facts, shape[axis], wanted,
                        {"a size of {} does not broadcast to {}", {shape[axis], wanted}});
  }
}

Indices broadcast_indices(const Shape& shape, const Shape& target, const Indices& indices) {
  const size_t skipped = target.size() - shape.size();
  Indices result;
  result.reserve(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Expr& index = indices[skipped + axis];
    const bool is_whole = shape[axis] == target[skipped + axis];
    result.push_back(is_whole ? index : index * sym::select(shape[axis] - 2, 1, 0));
  }
  return result;
}

Scalar broadcast_at(const Tensor& tensor, const Shape& target, const Indices& indices) {
  return tensor.at(broadcast_indices(tensor.shape, target, indices));
}

Scalar only_element(Node& node, const Tensor& tensor, std::string_view role) {
  const std::string message = fmt::format("{} must be one value, not {{}}", role);
  for (const Expr& extent : tensor.shape) {
    node.facts.require_equal(extent, 1, {message, {sym::product(tensor.shape)}});
  }
  if (const auto elements = node.builder.elements(tensor)) return elements->at(0);
  return tensor.at(Indices(tensor.rank()));
}

Tensor map(Node& node, const Tensor& operand, const Unary& function) {
  return node.builder.compute(operand.shape,
                              [&](const Indices& i) { return function(operand.at(i)); });
}

Tensor map(Node& node, const std::vector<Tensor>& operands,
           const std::function<Scalar(const Scalars&)>& function) {
  Shape shape;
  for (const Tensor& operand : operands) shape = broadcast_shapes(node.facts, shape, operand.shape);
  return node.builder.compute(shape, [&](const Indices& i) {
    Scalars elements;
    elements.reserve(operands.size());
    for (const Tensor& operand : operands) elements.push_back(broadcast_at(operand, shape, i));
    return function(elements);
  });
}

Tensor reduce_axes(Node& node, const Shape& shape, const std::vector<int>& axes, bool keep,
                   Reducer reducer, const std::function<Scalar(const Indices&)>& element) {
  const int rank = static_cast<int>(shape.size());
  Shape kept;
  Shape reduction;
  for (int axis = 0; axis < rank; ++axis) {
    (contains(axes, axis) ? reduction : kept).push_back(shape[axis]);
    if (keep && contains(axes, axis)) kept.emplace_back(1);
  }
  return node.builder.reduce(kept, reducer, reduction, [&](const Indices& i, const Indices& r) {
    Indices indices;
    auto outer = i.begin();
    auto inner = r.begin();
    for (int axis = 0; axis < rank; ++axis) {
      indices.push_back(contains(axes, axis) ? *inner++ : *outer++);
      if (keep && contains(axes, axis)) ++outer;
    }
    return element(indices);
  });
}

Scalar count_along(const Shape& shape, const std::vector<int>& axes, DType type) {
  Expr count = 1;
  for (const int axis : axes) count *= shape[axis];
  return size_as(type, count);
}

Tensor narrow(Node& node, const Tensor& operand, int axis, const Expr& start, const Expr& length) {
  return node.builder.view(operand, with(operand.shape, axis, length),
                           [&](const Indices& i) { return with(i, axis, i[axis] + start); });
}

Tensor take(Node& node, const Tensor& operand, int axis, const Expr& index) {
  return node.builder.view(
      operand, join(part(operand.shape, 0, axis), part(operand.shape, axis + 1)),
      [&](const Indices& i) { return join(join(part(i, 0, axis), {index}), part(i, axis)); });
}

Tensor insert_axes(Node& node, const Tensor& operand, const std::vector<int>& axes) {
  const int rank = operand.rank() + static_cast<int>(axes.size());
  Shape shape;
  auto extent = operand.shape.begin();
  for (int axis = 0; axis < rank; ++axis) shape.push_back(contains(axes, axis) ? 1 : *extent++);
  return node.builder.view(operand, shape, [&](const Indices& i) {
    Indices indices;
    for (int axis = 0; axis < rank; ++axis) {
      if (!contains(axes, axis)) indices.push_back(i[axis]);
    }
    return indices;
  });
}

Tensor concatenate(Node& node, const std::vector<Tensor>& operands, int64_t axis) {
  if (operands.empty()) invalid("it has nothing to join");
  const int joined = normalize_axis(axis, operands[0].rank());
  Shape shape = operands[0].shape;
  for (const Tensor& operand : operands) {
    require_rank(operand, operands[0].rank(), "each operand");
    if (operand.type != operands[0].type) {
      invalid("it joins {} with {}", onnx_name(operands[0].type), onnx_name(operand.type));
    }
    for (int other = 0; other < operand.rank(); ++other) {
      if (other == joined) continue;
      const Expr& extent = operand.shape[other];
      shape[other] = node.facts.require_equal(
          shape[other], extent,
          {"its operands have sizes {} and {} on axis {}", {shape[other], extent, other}});
    }
  }
  std::vector<Tensor> conformed = operands;
  conformed[0] = node.builder.conform(operands[0], shape);
  return node.builder.concat(conformed, joined);
}

std::vector<Tensor> split_lengths(Node& node, const Tensor& operand, int axis,
                                  const Shape& lengths) {
  Expr total;
  Shape extents = lengths;
  for (Expr& length : extents) {
    length = node.builder.require_extent(length, {"a piece would have size {}", {length}});
    total += length;
  }
  node.facts.require_equal(total, operand.shape[axis],
                           {"its pieces add up to {}, but the axis has size {}"});
  std::vector<Tensor> pieces;
  Expr start;
  for (const Expr& length : extents) {
    pieces.push_back(narrow(node, operand, axis, start, length));
    start += length;
  }
  return pieces;
}

Tensor integer_tensor(Node& node, Shape shape, const std::vector<Expr>& values) {
  Scalars elements;
  elements.reserve(values.size());
  for (const Expr& value : values) elements.push_back(tensor::index_value(value));
  return node.builder.from_elements(DType::i64, std::move(shape), std::move(elements));
}

Tensor list_tensor(Node& node, const std::vector<float>& values) {
  return listed(node, DType::f32, values);
}

Tensor list_tensor(Node& node, const std::vector<double>& values) {
  return listed(node, DType::f64, values);
}

Tensor list_tensor(Node& node, const std::vector<int32_t>& values) {
  return listed(node, DType::i32, values);
}

Tensor list_tensor(Node& node, const std::vector<int64_t>& values) {
  return listed(node, DType::i64, values);
}

Tensor squared_distances(Node& node, const Tensor& a, const Tensor& b) {
  const Expr size =
      node.facts.require_equal(a.shape[1], b.shape[1], {"its rows have sizes of {} and {}"});
  return node.builder.reduce({a.shape[0], b.shape[0]}, Reducer::sum, {size},
                             [&](const Indices& i, const Indices& r) {
                               const Scalar difference = a.at({i[0], r[0]}) - b.at({i[1], r[0]});
                               return difference * difference;
                             });
}

std::vector<Tensor> all_inputs(Node& node) {
  int count = node.input_count();
  while (count > 1 && !node.has_input(count - 1)) --count;
  std::vector<Tensor> inputs{node.input(0)};
  for (int position = 1; position < count; ++position) inputs.push_back(node.input(position));
  return inputs;
}

Tensor shaped_input(Node& node, int position, const Shape& shape, std::string_view role) {
  const Tensor input = node.input_like(position, node.input(0));
  require_rank(input, static_cast<int>(shape.size()), role);
  const std::string message = fmt::format("{} must have size {{}} on axis {{}}, not {{}}", role);
  for (int axis = 0; axis < input.rank(); ++axis) {
    node.facts.require_equal(input.shape[axis], shape[axis],
                             {message, {shape[axis], axis, input.shape[axis]}});
  }
  return node.builder.conform(input, shape);
}

Scalar number(const Scalar& like, double value) { return tensor::constant(like->type, value); }

Scalar unary(ScalarOp op, const Scalar& value) { return tensor::apply(op, {value}); }

Scalar minimum(const Scalar& a, const Scalar& b) { return tensor::apply(ScalarOp::min, {a, b}); }

Scalar maximum(const Scalar& a, const Scalar& b) { return tensor::apply(ScalarOp::max, {a, b}); }

Scalar less(const Scalar& a, const Scalar& b) { return tensor::apply(ScalarOp::less, {a, b}); }

Scalar less_equal(const Scalar& a, const Scalar& b) {
  return tensor::apply(ScalarOp::less_equal, {a, b});
}

Scalar equal(const Scalar& a, const Scalar& b) { return tensor::apply(ScalarOp::equal, {a, b}); }

Scalar both(const Scalar& a, const Scalar& b) { return tensor::apply(ScalarOp::bit_and, {a, b}); }

Scalar either(const Scalar& a, const Scalar& b) { return tensor::apply(ScalarOp::bit_or, {a, b}); }

Scalar is_nan(const Scalar& value) { return unary(ScalarOp::bit_not, equal(value, value)); }

Scalar same_value(const Scalar& a, const Scalar& b) {
  return is_float(a->type) ? either(equal(a, b), both(is_nan(a), is_nan(b))) : equal(a, b);
}

Scalar is_negative(const Scalar& value) { return less(value, number(value, 0)); }

Scalar size_as(DType type, const Expr& size) {
  return tensor::cast(type, tensor::index_value(size));
}

}  // namespace anyshape::onnx
