#include "onnx/import/builder.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "onnx/shapes/symbolic.h"
#include "tensor/eval/evaluate.h"
#include "tensor/quantized.h"

namespace anyshape::onnx {
namespace {

using tensor::Op;
using tensor::OpKind;
using tensor::Value;

/// The most evaluations of a body that folding to symbolic elements may take.
constexpr int64_t most_symbolic_steps = 64;
constexpr int64_t most_folded_bytes = 64 << 10;
/// The evaluator is slow, so a long reduction is left to a kernel even if its result is small.
constexpr int64_t most_folded_iterations = 1 << 16;
/// A longer formula for an element is left to a kernel, so that a chain of nodes does not fold into
/// one huge expression.
constexpr int most_symbolic_nodes = 256;

/// The number of elements, saturated well below overflow, if `shape` is static.
std::optional<int64_t> static_count(const Shape& shape) {
  constexpr int64_t many = 1 << 30;
  int64_t count = 1;
  for (const Expr& extent : shape) {
    if (!extent.is_constant()) return std::nullopt;
    count = std::min(count * std::clamp<int64_t>(extent.offset(), 0, many), many);
  }
  return count;
}

bool has_zero(const Shape& shape) { return std::count(shape.begin(), shape.end(), 0) > 0; }

bool is_constant(const Scalar& value) { return value->op == ScalarOp::constant; }

/// Subtracts the nodes of `value`, counted as a tree, from `budget`. False once it runs out.
bool fits(const Scalar& value, int& budget) {
  return --budget >= 0 && std::all_of(value->operands.begin(), value->operands.end(),
                                      [&](const Scalar& operand) { return fits(operand, budget); });
}

std::vector<int64_t> extents_of(const Shape& shape) {
  std::vector<int64_t> extents;
  extents.reserve(shape.size());
  for (const Expr& extent : shape) extents.push_back(extent.offset());
  return extents;
}

Scalar constant_element(const Op& op, int64_t position) {
  uint64_t bits = 0;
  const int width = size_of(op.type);
  std::memcpy(&bits, op.data.data + position * width, width);
  return tensor::constant_bits(op.type, bits);
}

/// Whether `expr` has a size in it, as opposed to axes and data indices.
bool has_size_symbol(const Expr& expr) { return !Facts::predates(expr, 0); }

}  // namespace

Tensor Builder::append(Op op, std::optional<std::vector<Scalar>> elements) {
  if (!facts_.origin().empty()) op.origins = {facts_.origin()};
  Tensor result{function_.size(), op.type, op.shape};
  function_.ops.push_back(std::move(op));
  // With `learned` at 0 the shape is simplified again, since its node may have learned a fact after
  // reading its operands' shapes.
  notes_.push_back({std::move(elements), 0, levels_.back().region});
  return result;
}

Tensor Builder::input(std::string name, DType type, Shape shape) {
  return append(tensor::input_op(std::move(name), type, std::move(shape)));
}

Tensor Builder::constant(const Array& array) { return append(tensor::constant_op(array)); }

Tensor Builder::from_elements(DType type, Shape shape, std::vector<Scalar> elements) {
  if (!std::all_of(elements.begin(), elements.end(), is_constant)) {
    // It has no body yet. `finish` writes one for the few such tensors that a kernel reads.
    return append({.type = type, .shape = std::move(shape)}, std::move(elements));
  }
  const size_t width = size_of(type);
  std::vector<std::byte> bytes(elements.size() * width);
  for (size_t i = 0; i < elements.size(); ++i) {
    std::memcpy(&bytes[i * width], &elements[i]->bits, width);
  }
  return constant({type, extents_of(shape), Bytes::own(std::move(bytes))});
}

Tensor Builder::compute(Shape shape, const std::function<Scalar(const Indices&)>& element) {
  Scalar body = element(tensor::output_axes(shape));
  return add(tensor::compute_op(std::move(shape), std::move(body)));
}

Tensor Builder::reduce(Shape shape, Reducer reducer, Shape reduction,
                       const std::function<Scalar(const Indices&, const Indices&)>& element) {
  Scalar body = element(tensor::output_axes(shape), tensor::reduction_axes(reduction));
  if (has_zero(reduction)) body = tensor::identity(reducer, body->type);
  if (reduction.empty() || has_zero(reduction)) {
    return add(tensor::compute_op(std::move(shape), std::move(body)));
  }
  return add(tensor::reduce_op(std::move(shape), reducer, std::move(reduction), std::move(body)));
}

Tensor Builder::view(const Tensor& operand, Shape shape,
                     const std::function<Indices(const Indices&)>& map) {
  const Indices axes = tensor::output_axes(shape);
  Indices indices = map(axes);
  if (shape == operand.shape && indices == axes) return operand;
  return add(tensor::view_op(function_, operand.value, std::move(shape), std::move(indices)));
}

Scalar Builder::fill_of(const Tensor& tensor) const {
  const Op& op = function_[tensor.value];
  return op.body && op.reducer == tensor::Reducer::none && is_constant(op.body) ? op.body : nullptr;
}

Tensor Builder::conform(const Tensor& operand, const Shape& shape) {
  return view(operand, shape, [](const Indices& indices) { return indices; });
}

Tensor Builder::reshape(const Tensor& operand, Shape shape) {
  if (shape == operand.shape) return operand;
  return add(tensor::reshape_op(function_, operand.value, std::move(shape)));
}

Tensor Builder::concat(const std::vector<Tensor>& operands, int axis) {
  Op op{.kind = OpKind::concat, .type = operands[0].type, .shape = operands[0].shape, .axis = axis};
  Expr length;
  for (const Tensor& operand : operands) {
    if (operand.shape[axis] == 0) continue;
    op.shape[axis] = operand.shape[axis];
    op.operands.push_back(conform(operand, op.shape).value);
    length += operand.shape[axis];
  }
  op.shape[axis] = length;
  if (op.operands.size() == 1) return get(op.operands[0]);
  return add(std::move(op));
}

Scalar Builder::checked_index(const Scalar& index, const Expr& extent) {
  std::vector<std::string>& sites = function_.index_sites;
  if (sites.empty() || sites.back() != facts_.origin()) sites.push_back(facts_.origin());
  return tensor::checked_index(index, extent, static_cast<int>(sites.size()) - 1);
}

Tensor Builder::add(Op op) {
  std::optional<Op> wide = unrounded_move(op);
  Tensor result = fold_or_append(std::move(op));
  if (wide) {
    const Value unrounded = fold_or_append(std::move(*wide)).value;
    notes_[result.value].unrounded = unrounded;
  }
  return result;
}

Tensor Builder::fold_or_append(Op op) {
  const auto count = static_count(op.shape);
  if (count && op.kind == OpKind::reshape) {
    const Op& source = function_[op.operands[0]];
    if (source.kind == OpKind::constant) {
      return constant({source.type, extents_of(op.shape), source.data});
    }
    if (const auto& elements = notes_[op.operands[0]].elements) {
      return from_elements(op.type, std::move(op.shape), *elements);
    }
  }
  if (count == 0) return from_elements(op.type, std::move(op.shape), {});
  if (has_zero(op.shape)) {
    return append(tensor::compute_op(std::move(op.shape), tensor::constant(op.type, 0)));
  }
  if (op.kind == OpKind::compute) {
    for (const Scalar& load : tensor::loads_in(op.body)) op.operands.push_back(load->source);
  }
  const auto iterations = static_count(op.reduction);
  const auto known = [&](Value value) { return is_known(value); };
  if (!count || !iterations || !std::all_of(op.operands.begin(), op.operands.end(), known)) {
    return append(std::move(op));
  }
  if (*count * *iterations <= most_symbolic_steps) {
    if (auto elements = fold_elements(op, *count)) {
      return from_elements(op.type, std::move(op.shape), std::move(*elements));
    }
  }
  if (*count * size_of(op.type) < most_folded_bytes &&
      *count * *iterations <= most_folded_iterations && is_constant_expression(op) &&
      !tensor::dequantizes_weights(function_, op)) {
    return constant(tensor::evaluate_constant(function_, op));
  }
  return append(std::move(op));
}

bool Builder::is_known(Value value) const {
  return function_[value].kind == OpKind::constant || notes_[value].elements.has_value();
}

bool Builder::is_constant_expression(const Op& op) const {
  bool is_closed =
      op.type != DType::string && std::none_of(op.map.begin(), op.map.end(), has_size_symbol);
  for (const Value operand : op.operands) {
    // The evaluator knows strings only as the integers that `finish` makes of them.
    is_closed = is_closed && function_[operand].kind == OpKind::constant &&
                function_[operand].type != DType::string;
  }
  if (!is_closed || op.body == nullptr) return is_closed;
  tensor::visit(op.body, [&](const Scalar& node) {
    // A checked index is not folded, so that a bad one is reported at run time like any other.
    is_closed = is_closed && node->op != ScalarOp::checked_index &&
                std::none_of(node->indices.begin(), node->indices.end(), has_size_symbol) &&
                std::none_of(node->guards.begin(), node->guards.end(), has_size_symbol);
  });
  return is_closed;
}

/// Null unless `indices` are constants inside the known value.
Scalar Builder::element(Value value, const Indices& indices) const {
  const Op& op = function_[value];
  int64_t position = 0;
  for (int axis = 0; axis < op.rank(); ++axis) {
    const int64_t index = indices[axis].constant().value_or(-1);
    if (index < 0 || index >= op.shape[axis].offset()) return nullptr;
    position = position * op.shape[axis].offset() + index;
  }
  const auto& elements = notes_[value].elements;
  return elements ? (*elements)[position] : constant_element(op, position);
}

/// Null if a load's place is not a constant.
Scalar Builder::fold_body(const Scalar& body, const sym::Substitution& position) {
  bool failed = false;
  Scalar result = tensor::rewrite(body, [&](tensor::ScalarNode node) {
    Scalar placeholder = tensor::constant_bits(node.type, 0);
    if (failed) return placeholder;
    for (Expr& index : node.indices) index = sym::substitute(index, position);
    for (Expr& guard : node.guards) guard = sym::substitute(guard, position);
    if (node.op == ScalarOp::checked_index) {
      const int64_t extent = node.indices[0].constant().value_or(0);
      const auto index = static_cast<int64_t>(node.operands[0]->bits);
      failed = !is_constant(node.operands[0]) || index < -extent || index >= extent;
      return failed ? placeholder : tensor::index_value(index < 0 ? index + extent : index);
    }
    if (node.op != ScalarOp::load) return make_symbolic(std::move(node), facts_);

    Scalar load = tensor::make(std::move(node));
    if (load->op != ScalarOp::load) return load;
    sym::Substitution checked;
    for (const Scalar& operand : load->operands) {
      failed = failed || !is_constant(operand);
      const Expr name = tensor::data_index(static_cast<int>(checked.size()));
      checked[name.name()] = static_cast<int64_t>(operand->bits);
    }
    Indices indices = load->indices;
    for (Expr& index : indices) index = sym::substitute(index, checked);
    Scalar found = element(load->source, indices);
    failed = failed || found == nullptr || !load->guards.empty();
    return failed ? placeholder : found;
  });
  return failed ? nullptr : result;
}

std::optional<std::vector<Scalar>> Builder::fold_elements(const Op& op, int64_t count) {
  const auto element_at = [&](Indices indices) -> Scalar {
    if (op.kind == OpKind::concat) {
      for (const Value operand : op.operands) {
        if (Scalar found = element(operand, indices)) return found;
        indices[op.axis] = indices[op.axis] - function_[operand].shape[op.axis];
      }
      return nullptr;
    }
    sym::Substitution position = tensor::at_indices(indices);
    if (op.kind == OpKind::view) {
      indices = op.map;
      for (Expr& index : indices) index = sym::substitute(index, position);
      return element(op.operands[0], indices);
    }
    if (op.kind != OpKind::compute) return nullptr;
    Scalar total;
    for (int64_t iteration = 0; iteration < static_count(op.reduction); ++iteration) {
      int axis = 0;
      for (const Expr& index : tensor::delinearize(iteration, op.reduction)) {
        position[tensor::reduction_axis_name(axis++)] = index;
      }
      const Scalar term = fold_body(op.body, position);
      if (term == nullptr) return nullptr;
      total =
          iteration == 0 ? term : make_symbolic(*tensor::combine(op.reducer, total, term), facts_);
    }
    return total;
  };
  std::vector<Scalar> elements;
  for (int64_t position = 0; position < count; ++position) {
    elements.push_back(element_at(tensor::delinearize(position, op.shape)));
    int budget = most_symbolic_nodes;
    if (elements.back() == nullptr || !fits(elements.back(), budget)) return std::nullopt;
  }
  return elements;
}

Tensor Builder::get(Value value) {
  Op& op = function_[value];
  Notes& notes = notes_[value];
  // A pass that has learned something is thrown away, so its operations need not stay consistent.
  if (notes.learned != facts_.learned()) {
    notes.learned = facts_.learned();
    const auto simplify = [&](const Expr& expr) { return facts_.simplify(expr); };
    for (Expr& extent : op.shape) extent = simplify(extent);
    if (notes.elements) {
      for (Scalar& element : *notes.elements) {
        if (!is_constant(element)) element = tensor::map_indices(element, simplify);
      }
    }
  }
  return {value, op.type, op.shape};
}

std::optional<std::vector<Scalar>> Builder::elements(const Tensor& tensor) {
  const Op& op = function_[tensor.value];
  if (op.kind != OpKind::constant) return notes_[tensor.value].elements;
  if (op.data.size >= most_folded_bytes) return std::nullopt;
  std::vector<Scalar> elements(op.data.size / size_of(op.type));
  int64_t position = 0;
  for (Scalar& element : elements) element = constant_element(op, position++);
  return elements;
}

std::vector<std::string> Builder::inputs_behind(const Tensor& tensor) const {
  std::vector<bool> needed(function_.size());
  needed[tensor.value] = true;
  std::vector<std::string> names;
  for (Value value = function_.size(); value-- > 0;) {
    if (!needed[value]) continue;
    const Op& op = function_[value];
    for (const Value operand : op.operands) needed[operand] = true;
    if (op.kind == OpKind::input && notes_[value].region == 0) names.insert(names.begin(), op.name);
  }
  return names;
}

}  // namespace anyshape::onnx
