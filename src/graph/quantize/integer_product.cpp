#include "graph/quantize/integer_product.h"

#include <algorithm>
#include <utility>

#include "base/narrow.h"
#include "graph/analysis/access.h"
#include "graph/quantize/dequantization.h"

namespace anyshape::graph {

using sym::Expr;
using sym::Range;
using tensor::cast;
using tensor::Function;
using tensor::Op;
using tensor::Scalar;
using tensor::ScalarOp;
using tensor::Shape;
using tensor::Value;

namespace {

// The integer that `x` was converted from, or else `x`.
Scalar unconverted(const Scalar& x) {
  return x->op == ScalarOp::cast && x->type == DType::f32 && !is_real(x->operands[0]->type)
             ? x->operands[0]
             : x;
}

Scaled split_scale(const Scalar& element, const std::string& step) {
  if (element->type == DType::f32 && element->op == ScalarOp::mul) {
    for (const int side : {1, 0}) {
      if (block_along(element->operands[side], step) == 1) continue;
      return {unconverted(element->operands[1 - side]), element->operands[side]};
    }
  }
  return {unconverted(element)};
}

}  // namespace

bool is_within(const std::optional<Range>& range, Range bounds) {
  return range && range->min >= bounds.min && range->max <= bounds.max;
}

bool holds(const target::TileOperand& operand, Range values) {
  return operand.least <= values.min && values.max <= operand.most;
}

Scalar word_constant(int64_t value) { return tensor::integer_constant(DType::i32, value); }
bool is_zero(const Scalar& x) { return x->op == ScalarOp::constant && x->bits == 0; }
Scalar binary(ScalarOp op, const Scalar& a, const Scalar& b) { return tensor::apply(op, {a, b}); }

Scalar word_of(const std::vector<Scalar>& parts, int bits) {
  Scalar word = word_constant(0);
  for (int part = 0; part < std::ssize(parts); ++part) {
    const Scalar low = binary(ScalarOp::bit_and, parts[part], word_constant((1 << bits) - 1));
    word = word + binary(ScalarOp::shift_left, low, word_constant(int64_t{part} * bits));
  }
  return word;
}

std::optional<Coded> split_zero(const Function& function, const Scalar& steps, Range bounds) {
  const auto shifted = [&](const Scalar& code, const Scalar& zero) -> std::optional<Coded> {
    const auto range = range_of(function, code);
    if (!range || range->max - range->min > bounds.max - bounds.min) return std::nullopt;
    const Scalar shift = word_constant(is_within(range, bounds) ? 0 : range->min - bounds.min);
    return Coded{cast(DType::i32, code) - shift, zero - cast(zero->type, shift)};
  };
  if (auto whole = shifted(steps, word_constant(0))) return whole;
  if (steps->op != ScalarOp::sub || (steps->type != DType::i32 && steps->type != DType::f32)) {
    return std::nullopt;
  }
  return shifted(unconverted(steps->operands[0]), steps->operands[1]);
}

IntegerProduct::IntegerProduct(Function& function, const Op& op, const Contraction& contraction,
                               int depth_axis)
    : function(function),
      op(op),
      contraction(contraction),
      last_axis(static_cast<int>(op.reduction.size()) - 1),
      step_name(tensor::reduction_axis_name(last_axis)),
      depth(op.reduction.back()),
      row_shape(function[contraction.rows->source].shape),
      row_indices(contraction.rows->indices) {
  row_shape.erase(row_shape.begin() + depth_axis);
  row_indices.erase(row_indices.begin() + depth_axis);
  Shape at = tensor::output_axes(row_shape);
  at.insert(at.begin() + depth_axis, tensor::reduction_axis(last_axis, depth));
  const auto split = [&](const Scalar& load) {
    return split_scale(written_out(function, load, step_name, 1), step_name);
  };
  rows = split(tensor::load(function, contraction.rows->source, at));
  columns = split(contraction.columns);
}

bool IntegerProduct::is_summed_over(const Scalar& x) const {
  return std::ranges::any_of(long_axes(op.reduction),
                             [&](int axis) { return uses_reduction_axis(x, axis); });
}

Scalar IntegerProduct::in_product(const Scalar& of_rows) const {
  return tensor::substitute(of_rows, tensor::at_indices(row_indices));
}

Scalar IntegerProduct::at_step(const Scalar& x, const Expr& step) const {
  return kept_inside(function, tensor::substitute(x, {{step_name, step}}), depth - 1 - step);
}

std::vector<Scalar> IntegerProduct::spaced(const Scalar& steps, const Expr& first,
                                           const Expr& distance, int count) const {
  std::vector<Scalar> parts;
  parts.reserve(count);
  for (int part = 0; part < count; ++part) {
    const Expr step = first + distance * part;
    parts.push_back(
        tensor::select(tensor::holds(depth - 1 - step), at_step(steps, step), word_constant(0)));
  }
  return parts;
}

std::vector<Scalar> IntegerProduct::row_steps(const Expr& first, const Expr& distance,
                                              int count) const {
  return spaced(from_floats(cast(DType::i32, rows.steps)), first, distance, count);
}

Scalar IntegerProduct::from_floats(const Scalar& steps) const {
  const auto is_integer = [](const Scalar& load) { return !is_real(load->type); };
  return std::ranges::all_of(tensor::loads_in(steps), is_integer)
             ? written_out(function, steps, step_name, 1)
             : steps;
}

Value IntegerProduct::add(Op part) {
  part.origins = op.origins;
  return function.add(std::move(part));
}

Value IntegerProduct::add_row_words(const Shape& inner,
                                    const std::function<Scalar(const Shape&)>& word) {
  Shape shape = row_shape;
  shape.insert(shape.end(), inner.begin(), inner.end());
  const Shape at = tensor::output_axes(shape);
  Op words = tensor::compute_op(shape, word({at.end() - std::ssize(inner), at.end()}));
  words.vector_axis = words.rank() - 1;
  return add(std::move(words));
}

Scalar IntegerProduct::load_rows(Value source, const Shape& inner) const {
  Shape indices = row_indices;
  indices.insert(indices.end(), inner.begin(), inner.end());
  return tensor::guarded_load(source, indices, contraction.rows->guards,
                              tensor::constant(function[source].type, 0));
}

Scalar IntegerProduct::store(const Shape& steps, const Scalar& element, int64_t width) {
  return add_panels(function, op, contraction, width, steps, element);
}

Value IntegerProduct::add_packed(Shape steps, Scalar term) {
  Op packed = tensor::reduce_op(op.shape, tensor::Reducer::sum, std::move(steps), std::move(term));
  packed.vector_axis = contraction.column_axis;
  return add(std::move(packed));
}

Scalar IntegerProduct::add_side_sum(const Shape& steps, const Scalar& term) {
  Shape shape = op.shape;
  Shape at = tensor::output_axes(shape);
  // A sum of the columns has to stay a constant, so it has no open extent.
  const bool of_columns = uses_axis(term, contraction.column_axis);
  for (const int axis : long_axes(shape)) {
    if (uses_axis(term, axis)) continue;
    shape[axis] = of_columns ? 1 : sym::min(shape[axis], 1);
    at[axis] = 0;
  }
  return tensor::load(function, add(tensor::reduce_op(shape, tensor::Reducer::sum, steps, term)),
                      at);
}

}  // namespace anyshape::graph
