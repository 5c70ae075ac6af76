#include "graph/quantize/integer_product.h"

#include <algorithm>
#include <utility>

#include "base/narrow.h"
#include "graph/analysis/access.h"
#include "graph/quantize/dequantization.h"
#include "tiles/words.h"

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
using tiles::word_constant;

namespace {

// The integer that `x` was converted from, or else `x`.
Scalar unconverted(const Scalar& x) {
  return x->op == ScalarOp::cast && x->type == DType::f32 && !is_real(x->operands[0]->type)
             ? x->operands[0]
             : x;
}

// A factor of `element` that is constant over blocks of `k` is taken for its scale.
Scaled split_scale(const Scalar& element, const std::string& k) {
  if (element->type == DType::f32 && element->op == ScalarOp::mul) {
    for (const int side : {1, 0}) {
      if (block_along(element->operands[side], k) == 1) continue;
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

bool is_zero(const Scalar& x) { return x->op == ScalarOp::constant && x->bits == 0; }

std::optional<Quantized> split_zero_point(const Function& function, const Scalar& integer,
                                          Range bounds) {
  const auto shifted = [&](const Scalar& value,
                           const Scalar& zero_point) -> std::optional<Quantized> {
    const auto range = range_of(function, value);
    if (!range || range->max - range->min > bounds.max - bounds.min) return std::nullopt;
    const Scalar shift = word_constant(is_within(range, bounds) ? 0 : range->min - bounds.min);
    return Quantized{cast(DType::i32, value) - shift, zero_point - cast(zero_point->type, shift)};
  };
  if (is_within(range_of(function, integer), bounds) || integer->op != ScalarOp::sub ||
      (integer->type != DType::i32 && integer->type != DType::f32)) {
    return shifted(integer, word_constant(0));
  }
  // The stored integer may well fit as it is.
  const auto stored = shifted(unconverted(integer->operands[0]), integer->operands[1]);
  return stored ? stored : shifted(integer, word_constant(0));
}

int find_depth_axis(const Function& function, const Op& op, const Scalar& rows) {
  const Expr k = tensor::reduction_axes(op.reduction).back();
  const auto uses = [&](const Expr& index) { return sym::depends_on(index, k.name()); };
  const auto found = std::ranges::find(rows->indices, k);
  const auto axis = static_cast<int>(found - rows->indices.begin());
  const bool fits = found != rows->indices.end() &&
                    std::ranges::count_if(rows->indices, uses) == 1 &&
                    std::ranges::none_of(rows->guards, uses) && rows->bits == 0 &&
                    function[rows->source].shape[axis] == op.reduction.back();
  return fits ? axis : -1;
}

IntegerProduct::IntegerProduct(Function& function, const Op& op, const Contraction& contraction,
                               int depth_axis)
    : function(function),
      op(op),
      contraction(contraction),
      last_axis(static_cast<int>(op.reduction.size()) - 1),
      k_name(tensor::reduction_axis_name(last_axis)),
      depth(op.reduction.back()),
      row_shape(function[contraction.rows->source].shape),
      row_indices(contraction.rows->indices) {
  row_shape.erase(row_shape.begin() + depth_axis);
  row_indices.erase(row_indices.begin() + depth_axis);
  Shape at = tensor::output_axes(row_shape);
  at.insert(at.begin() + depth_axis, tensor::reduction_axis(last_axis, depth));
  const auto split = [&](const Scalar& load) {
    return split_scale(written_out(function, load, k_name, 1), k_name);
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

Scalar IntegerProduct::at_k(const Scalar& x, const Expr& k) const {
  return kept_inside(function, tensor::substitute(x, {{k_name, k}}), depth - 1 - k);
}

std::vector<Scalar> IntegerProduct::spaced(const Scalar& x, const Expr& first, const Expr& distance,
                                           int count) const {
  std::vector<Scalar> parts;
  parts.reserve(count);
  for (int part = 0; part < count; ++part) {
    const Expr k = first + distance * part;
    parts.push_back(tensor::select(tensor::holds(depth - 1 - k), at_k(x, k), word_constant(0)));
  }
  return parts;
}

std::vector<Scalar> IntegerProduct::row_values(const Expr& first, const Expr& distance,
                                               int count) const {
  return spaced(from_floats(cast(DType::i32, rows.integer)), first, distance, count);
}

Scalar IntegerProduct::from_floats(const Scalar& x) const {
  const auto is_integer = [](const Scalar& load) { return !is_real(load->type); };
  return std::ranges::all_of(tensor::loads_in(x), is_integer) ? written_out(function, x, k_name, 1)
                                                              : x;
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

Value IntegerProduct::add_neighbour_words(const Expr& words, const Scalar& value, DType type) {
  const int count = size_of(DType::i32) / size_of(type);
  const bool is_stored = value->op == ScalarOp::cast && value->operands[0]->op == ScalarOp::load &&
                         value->operands[0]->type == type && words * count == depth;
  std::function<Scalar(const Expr&)> element = [&](const Expr& k) {
    return tensor::substitute(value, {{k_name, k}});
  };
  if (!is_stored) {
    const Value narrow = add_row_words({words * count}, [&](const Shape& at) {
      return cast(type, spaced(value, at[0], 1, 1)[0]);
    });
    element = [&, narrow](const Expr& k) {
      Shape at = tensor::output_axes(row_shape);
      at.push_back(k);
      return cast(DType::i32, tensor::load(function, narrow, at));
    };
  }
  return add_row_words({words}, [&](const Shape& at) {
    std::vector<Scalar> parts;
    parts.reserve(count);
    for (int part = 0; part < count; ++part) parts.push_back(element(at[0] * count + part));
    return tiles::word_of(parts, 8 * size_of(type));
  });
}

Scalar IntegerProduct::load_rows(Value source, const Shape& inner, int64_t padding) const {
  Shape indices = row_indices;
  indices.insert(indices.end(), inner.begin(), inner.end());
  return tensor::guarded_load(
      source, indices, contraction.rows->guards,
      tensor::constant(function[source].type, static_cast<double>(padding)));
}

Scalar IntegerProduct::store(const Shape& reduction, const Scalar& element, int64_t width) {
  Scalar load = add_panels(function, op, contraction, width, reduction, element);
  Op& panels = function[load->source];
  if (has_panels_along_k && !long_axes(reduction).empty()) panels.vector_axis = panels.rank() - 2;
  return load;
}

Value IntegerProduct::add_packed(Shape reduction, Scalar term) {
  Op packed =
      tensor::reduce_op(op.shape, tensor::Reducer::sum, std::move(reduction), std::move(term));
  packed.vector_axis = contraction.column_axis;
  return add(std::move(packed));
}

Scalar IntegerProduct::add_side_sum(const Shape& reduction, const Scalar& term) {
  Shape shape = op.shape;
  Shape at = tensor::output_axes(shape);
  // A sum of the weights has to stay a constant, so it takes no extent from the run. One of the
  // rows is empty whenever the product is.
  const bool of_columns = uses_axis(term, contraction.column_axis);
  for (const int axis : long_axes(shape)) {
    if (uses_axis(term, axis)) continue;
    shape[axis] = of_columns ? 1 : sym::min(shape[axis], 1);
    at[axis] = 0;
  }
  return tensor::load(function,
                      add(tensor::reduce_op(shape, tensor::Reducer::sum, reduction, term)), at);
}

}  // namespace anyshape::graph
