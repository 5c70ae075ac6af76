#include "graph/quantize/fixed_point.h"

#include <functional>

#include "graph/analysis/access.h"
#include "graph/fuse/strips.h"
#include "graph/quantize/dequantization.h"
#include "graph/quantize/integer_product.h"
#include "graph/quantize/narrow_panels.h"
#include "target/tuning/selection.h"
#include "tensor/tile.h"
#include "tiles/dot_product.h"
#include "tiles/words.h"

namespace anyshape::graph {

using sym::Expr;
using tensor::cast;
using tensor::Function;
using tensor::Op;
using tensor::Scalar;
using tensor::ScalarOp;
using tensor::Shape;
using tensor::Value;

namespace {

// Each row and column is scaled to this L2 norm. So every element fits 16 bits, and by the
// Cauchy-Schwarz inequality no sum leaves 32, even once rounding has added up to √K / 2 to a norm.
constexpr double scaled_norm = 32700;
// The error grows as √K, and here it nears that of bfloat16.
constexpr int64_t longest_k = 16384;
// The least norm that is scaled up, so that a step and its reciprocal are normal floats.
constexpr double least_norm = 1e-33;

Scalar number(double value) { return tensor::constant(DType::f32, value); }

// In float64, which has the range for the square of any float32.
Scalar square(const Scalar& x) {
  const Scalar wide = cast(DType::f64, x);
  return wide * wide;
}

// What 1 stands for in a vector with this sum of squares. It is infinite or NaN if an element is,
// and then makes all results of that vector so.
Scalar step_for(const Scalar& squares) {
  const Scalar norm = tensor::apply(ScalarOp::max, {tensor::apply(ScalarOp::sqrt, {squares}),
                                                    tensor::constant(DType::f64, least_norm)});
  return cast(DType::f32, norm * tensor::constant(DType::f64, 1 / scaled_norm));
}

// An i32 whose low 16 bits are x × `factor`, rounded to the nearest integer. Floats from 2²³ to 2²⁴
// are whole numbers, which lie in their low bits.
Scalar rounded(const Scalar& x, const Scalar& factor) {
  return tensor::bitcast(DType::i32,
                         tensor::apply(ScalarOp::multiply_add, {x, factor, number(0x1.8p23)}));
}

class FixedPointProduct {
 public:
  FixedPointProduct(Function& function, const Op& op, const Contraction& contraction,
                    int depth_axis)
      : product_(function, op, contraction, depth_axis),
        depth_axis_(depth_axis),
        words_(sym::ceil_div(product_.depth, 2)),
        columns_(op.shape[contraction.column_axis]) {}

  Value add(const target::TileOperation& operation, int64_t width) && {
    const Value balance = add_balance();
    const auto [rows, row_step] = add_rows(balance);
    const auto [panels, column_step] = add_columns(balance, width);
    const Value sums = product_.add_packed(
        reduction(), tensor::tile(operation, {product_.load_rows(rows, {word()}), panels}));
    const Shape& shape = product_.op.shape;
    const Scalar sum = cast(DType::f32, load(sums, tensor::output_axes(shape)));
    return product_.add(tensor::compute_op(shape, sum * column_step * row_step));
  }

 private:
  Scalar load(Value value, const Shape& at) const {
    return tensor::load(product_.function, value, at);
  }
  Expr word() const { return tensor::reduction_axis(product_.last_axis, words_); }
  Shape reduction() const {
    Shape extents = product_.op.reduction;
    extents.back() = words_;
    return extents;
  }

  Scalar weight(const Expr& k, const Expr& column) const {
    return tensor::substitute(
        product_.contraction.columns,
        {{product_.k_name, k},
         {tensor::output_axis_name(product_.contraction.column_axis), column}});
  }

  // A word holds a K index from each half of K, so that packing works on whole vectors. `value` is
  // written in the K index.
  Scalar word_of(const Scalar& value, const Expr& number) const {
    return tiles::word_of(product_.spaced(value, number, words_, 2), 16);
  }

  // For each column, the sum of the squares of `element`.
  Value add_column_squares(
      const std::function<Scalar(const Expr& k, const Expr& column)>& element) {
    const Scalar term = square(
        element(tensor::reduction_axis(0, product_.depth), tensor::output_axis(0, columns_)));
    return product_.add(
        tensor::reduce_op({columns_}, tensor::Reducer::sum, {product_.depth}, term));
  }

  // For each K index, the root mean square of its weights, each as a share of its column's norm. So
  // every column counts alike, but for those that are zero or not finite.
  Value add_balance() {
    const Value norms =
        add_column_squares([&](const Expr& k, const Expr& column) { return weight(k, column); });
    const Shape shape{product_.depth};
    const Shape at = tensor::output_axes(shape);
    const Expr column = tensor::reduction_axis(0, columns_);
    const Scalar share = square(weight(at[0], column)) / load(norms, {column});
    const Scalar term = tensor::select(tensor::apply(ScalarOp::equal, {share, share}), share,
                                       tensor::constant(DType::f64, 0));
    const Value shares =
        product_.add(tensor::reduce_op(shape, tensor::Reducer::sum, {columns_}, term));
    const Scalar mean = load(shares, at) / cast(DType::f64, tensor::index_value(columns_));
    return product_.add(
        tensor::compute_op(shape, cast(DType::f32, tensor::apply(ScalarOp::sqrt, {mean}))));
  }

  // The tensor of words, and the step for each element of the product.
  std::pair<Value, Scalar> add_rows(Value balance) {
    const Shape& shape = product_.row_shape;
    const Shape at = tensor::output_axes(shape);
    const auto balanced = [&](const Expr& k) {
      Shape indices = at;
      indices.insert(indices.begin() + depth_axis_, k);
      return load(product_.contraction.rows->source, indices) * load(balance, {k});
    };
    const Value squares = product_.add(
        tensor::reduce_op(shape, tensor::Reducer::sum, {product_.depth},
                          square(balanced(tensor::reduction_axis(0, product_.depth)))));
    const Value steps = product_.add(tensor::compute_op(shape, step_for(load(squares, at))));
    const Value factors = product_.add(tensor::compute_op(shape, number(1) / load(steps, at)));
    const Scalar value = rounded(
        balanced(tensor::reduction_axis(product_.last_axis, product_.depth)), load(factors, at));
    Shape packed = shape;
    packed.push_back(words_);
    // It has no vector axis, so that it can share a kernel with whatever computes the rows.
    const Value words = product_.add(
        tensor::compute_op(packed, word_of(value, tensor::output_axes(packed).back())));
    return {words, load(steps, product_.row_indices)};
  }

  // The load of a word from the panels, and the step for each element of the product.
  std::pair<Scalar, Scalar> add_columns(Value balance, int64_t width) {
    const auto balanced = [&](const Expr& k, const Expr& column) {
      const Scalar divisor = load(balance, {k});
      // Such a weight is 0, or has to spoil its column.
      return weight(k, column) /
             tensor::select(tensor::apply(ScalarOp::equal, {divisor, number(0)}), number(1),
                            divisor);
    };
    const Shape shape{columns_};
    const Shape at = tensor::output_axes(shape);
    const Value squares = add_column_squares(balanced);
    const Value steps = product_.add(tensor::compute_op(shape, step_for(load(squares, at))));
    const Expr column = tensor::output_axis(product_.contraction.column_axis, columns_);
    const Scalar step = load(steps, {column});
    const Scalar value =
        rounded(balanced(tensor::reduction_axis(product_.last_axis, product_.depth), column),
                number(1) / step);
    return {product_.store(reduction(), word_of(value, word()), width), step};
  }

  IntegerProduct product_;
  int depth_axis_;
  Expr words_;
  Expr columns_;
};

// Quantised weights have kernels of their own, and take less memory as they are.
bool has_float_weights(const Function& function, const Op& op) {
  const Scalar weight =
      written_out(function, op.body->operands[1],
                  tensor::reduction_axis_name(static_cast<int>(op.reduction.size()) - 1), 1);
  return !has_narrow_columns(function, op) ||
         (weight->op == ScalarOp::cast && is_16_bit_float(weight->operands[0]->type) &&
          weight->operands[0]->op == ScalarOp::load);
}

// The product `op`, if its sums are long and many enough to pay for rounding its rows.
std::optional<Contraction> match_worthwhile(const Function& function, Op op) {
  const auto contraction = match_product(op);
  if (!contraction || op.type != DType::f32 || op.vector_axis >= 0 ||
      !contraction->batch_axes.empty() || !contraction->rows->guards.empty() ||
      !contraction->columns->guards.empty() || sym::product(op.shape) == 0 ||
      long_axes(op.reduction) != std::vector{static_cast<int>(op.reduction.size()) - 1}) {
    return std::nullopt;
  }
  const int64_t depth = op.reduction.back().constant().value_or(0);
  const int64_t columns = op.shape[contraction->column_axis].constant().value_or(0);
  op.vector_axis = contraction->column_axis;
  const bool pays = depth >= tuning::least_int16_k && depth <= longest_k &&
                    columns >= tuning::least_int16_columns && !has_strips(op) &&
                    has_float_weights(function, op);
  return pays ? contraction : std::nullopt;
}

}  // namespace

std::optional<Value> add_int16_product(Function& function, const Op& op,
                                       const target::Target& target) {
  const target::TileOperation* operation = tiles::find_exact_operation(
      target, [](const target::TileOperation& row) { return row.b.type == DType::i16; });
  if (operation == nullptr) return std::nullopt;
  const auto contraction = match_worthwhile(function, op);
  const int depth_axis = contraction ? find_depth_axis(function, op, contraction->rows) : -1;
  if (!contraction || depth_axis < 0) return std::nullopt;
  return FixedPointProduct(function, op, *contraction, depth_axis)
      .add(*operation, narrow_panel_width(target, op.shape[contraction->column_axis]));
}

}  // namespace anyshape::graph
