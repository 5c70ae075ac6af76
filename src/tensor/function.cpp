#include "tensor/function.h"

#include <algorithm>

namespace anyshape::tensor {
namespace {

Op derived_op(OpKind kind, const Function& function, Value operand, Shape shape) {
  return {.kind = kind,
          .type = function[operand].type,
          .shape = std::move(shape),
          .operands = {operand}};
}

}  // namespace

void find_operands(Op& op) {
  op.operands.clear();
  for (const Scalar& load : loads_in(op.body)) {
    if (std::count(op.operands.begin(), op.operands.end(), load->source) == 0) {
      op.operands.push_back(load->source);
    }
  }
}

Value Function::add(Op op) {
  if (op.kind == OpKind::compute) find_operands(op);
  ops.push_back(std::move(op));
  return size() - 1;
}

std::vector<Value> Function::inputs() const {
  std::vector<Value> values;
  for (Value value = 0; value < size(); ++value) {
    if (ops[value].kind == OpKind::input) values.push_back(value);
  }
  return values;
}

std::string output_axis_name(int axis) { return "i" + std::to_string(axis); }

std::string reduction_axis_name(int axis) { return "r" + std::to_string(axis); }

sym::Expr output_axis(int axis, const sym::Expr& extent) {
  return sym::index(output_axis_name(axis), extent);
}

sym::Expr reduction_axis(int axis, const sym::Expr& extent) {
  return sym::index(reduction_axis_name(axis), extent);
}

std::vector<sym::Expr> output_axes(const Shape& shape) {
  std::vector<sym::Expr> axes;
  for (const sym::Expr& extent : shape) {
    axes.push_back(output_axis(static_cast<int>(axes.size()), extent));
  }
  return axes;
}

std::vector<sym::Expr> reduction_axes(const Shape& reduction) {
  std::vector<sym::Expr> axes;
  for (const sym::Expr& extent : reduction) {
    axes.push_back(reduction_axis(static_cast<int>(axes.size()), extent));
  }
  return axes;
}

sym::Substitution at_indices(const std::vector<sym::Expr>& indices) {
  sym::Substitution substitution;
  int axis = 0;
  for (const sym::Expr& index : indices) substitution[output_axis_name(axis++)] = index;
  return substitution;
}

Op input_op(std::string name, DType type, Shape shape) {
  return {.kind = OpKind::input, .type = type, .shape = std::move(shape), .name = std::move(name)};
}

Op constant_op(const Array& array) {
  return {.kind = OpKind::constant,
          .type = array.type,
          .shape = Shape(array.shape.begin(), array.shape.end()),
          .data = array.bytes};
}

Op compute_op(Shape shape, Scalar body) {
  return reduce_op(std::move(shape), Reducer::none, {}, std::move(body));
}

Op reduce_op(Shape shape, Reducer reducer, Shape reduction, Scalar body) {
  const DType type = body->type;
  return {.type = type,
          .shape = std::move(shape),
          .body = std::move(body),
          .reducer = reducer,
          .reduction = std::move(reduction)};
}

Op view_op(const Function& function, Value operand, Shape shape, std::vector<sym::Expr> map) {
  Op op = derived_op(OpKind::view, function, operand, std::move(shape));
  op.map = std::move(map);
  return op;
}

Op reshape_op(const Function& function, Value operand, Shape shape) {
  return derived_op(OpKind::reshape, function, operand, std::move(shape));
}

Op concat_op(const Function& function, std::vector<Value> operands, int axis) {
  Op op = derived_op(OpKind::concat, function, operands.at(0), function[operands[0]].shape);
  op.axis = axis;
  op.shape[axis] = 0;
  for (const Value operand : operands) op.shape[axis] += function[operand].shape[axis];
  op.operands = std::move(operands);
  return op;
}

Op contiguous_op(const Function& function, Value operand) {
  return derived_op(OpKind::contiguous, function, operand, function[operand].shape);
}

Op copy_op(const Function& function, Value operand) {
  const Shape& shape = function[operand].shape;
  return compute_op(shape, load(function, operand, output_axes(shape)));
}

Scalar load(const Function& function, Value value, std::vector<sym::Expr> indices) {
  return load(value, function[value].type, std::move(indices));
}

Shape row_major_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

sym::Expr linear_index(const std::vector<sym::Expr>& indices, const Shape& strides) {
  sym::Expr sum;
  for (size_t axis = 0; axis < indices.size(); ++axis) sum += indices[axis] * strides[axis];
  return sym::recombine(sum);
}

std::vector<sym::Expr> delinearize(sym::Expr linear, const Shape& shape) {
  std::vector<sym::Expr> indices(shape.size());
  // An empty tensor has no element to find.
  if (shape.empty() || std::count(shape.begin(), shape.end(), 0) > 0) return indices;
  size_t first = 0;
  while (first + 1 < shape.size() && shape[first] == 1) ++first;
  for (size_t axis = shape.size() - 1; axis > first; --axis) {
    indices[axis] = sym::mod(linear, shape[axis]);
    linear = sym::floor_div(linear, shape[axis]);
  }
  indices[first] = linear;
  return indices;
}

std::optional<std::vector<int64_t>> static_shape(const Shape& shape) {
  std::vector<int64_t> extents;
  for (const sym::Expr& extent : shape) {
    if (!extent.is_constant()) return std::nullopt;
    extents.push_back(extent.offset());
  }
  return extents;
}

}  // namespace anyshape::tensor
