#include "graph/quantize/fixed_point.h"

#include <algorithm>
#include <numeric>

#include "graph/analysis/access.h"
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

// Each row is scaled to this L2 norm, so that every element fits 16 bits. A column gets twice that
// if its largest weight still fits. By the Cauchy-Schwarz inequality no sum then leaves 32 bits,
// even once rounding has added up to √K / 2 to each norm.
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

/// Some of a product's axes, as the axes of a tensor. Its values are written in the product's axes.
class Subspace {
 public:
  void add_axis(const std::string& name, const Expr& index, const Expr& extent) {
    own_axes_[name] = tensor::output_axis(static_cast<int>(shape_.size()), extent);
    shape_.push_back(extent);
    indices_.push_back(index);
  }

  // Each of these adds a tensor, and gives its element.
  Scalar map(IntegerProduct& product, const Scalar& value) const {
    return add(product, tensor::compute_op(shape_, tensor::substitute(value, own_axes_)));
  }
  Scalar maximum(IntegerProduct& product, const Shape& reduction, const Scalar& term) const {
    return add(product, tensor::reduce_op(shape_, tensor::Reducer::max, reduction,
                                          tensor::substitute(term, own_axes_)));
  }
  // `renamed` turns any output axis that is summed over into a reduction axis.
  Scalar sum(IntegerProduct& product, const Shape& reduction, const Scalar& term,
             sym::Substitution renamed = {}) const {
    renamed.insert(own_axes_.begin(), own_axes_.end());
    return add(product, tensor::reduce_op(shape_, tensor::Reducer::sum, reduction,
                                          tensor::substitute(term, renamed)));
  }

 private:
  Scalar add(IntegerProduct& product, Op op) const {
    return tensor::load(product.function, product.add(std::move(op)), indices_);
  }

  Shape shape_;
  Shape indices_;
  sym::Substitution own_axes_;
};

class FixedPointProduct {
 public:
  FixedPointProduct(Function& function, const Op& op, const Contraction& contraction)
      : product_(function, op, contraction, find_depth_axis(function, op, contraction.rows)),
        op_(op),
        contraction_(contraction),
        words_(op.reduction) {
    words_.back() = sym::ceil_div(product_.depth, 2);
  }

  Scalar add(const target::TileOperation& operation, int64_t width) && {
    const Scalar balance = add_balance();
    const auto [rows, row_step] = add_rows(balance);
    const auto [panels, column_step] = add_columns(balance, width);
    const Value sums = product_.add_packed(words_, tensor::tile(operation, {rows, panels}));
    const Scalar sum = tensor::load(product_.function, sums, tensor::output_axes(op_.shape));
    return cast(DType::f32, sum) * column_step * row_step;
  }

 private:
  // The output axes `axes`, and then the long ones of the reduction axes `reduction`.
  Subspace subspace(const std::vector<int>& axes, const Shape& reduction = {}) const {
    Subspace space;
    for (const int axis : axes) {
      const Expr& extent = op_.shape[axis];
      space.add_axis(tensor::output_axis_name(axis), tensor::output_axis(axis, extent), extent);
    }
    for (const int axis : long_axes(reduction)) {
      space.add_axis(tensor::reduction_axis_name(axis),
                     tensor::reduction_axis(axis, reduction[axis]), reduction[axis]);
    }
    return space;
  }

  Subspace columns() const {
    std::vector<int> axes = contraction_.batch_axes;
    axes.push_back(contraction_.column_axis);
    return subspace(axes);
  }

  // A word holds a K index from each half of K, so that packing works on whole vectors.
  Scalar word_of(const Scalar& value) const {
    const Expr word = tensor::reduction_axis(product_.last_axis, words_.back());
    return tiles::word_of(product_.spaced(value, word, words_.back(), 2), 16);
  }

  // For each K index, the root mean square of its weights, each as a share of its column's norm. So
  // every column counts alike, but for those that are zero or not finite.
  Scalar add_balance() {
    const Scalar squared = square(contraction_.columns);
    const Scalar share = squared / columns().sum(product_, op_.reduction, squared);
    const Scalar term = tensor::select(tensor::apply(ScalarOp::equal, {share, share}), share,
                                       tensor::constant(DType::f64, 0));
    const Expr& count = op_.shape[contraction_.column_axis];
    const Subspace k_indices = subspace(contraction_.batch_axes, op_.reduction);
    const Scalar shares = k_indices.sum(
        product_, {count}, term,
        {{tensor::output_axis_name(contraction_.column_axis), tensor::reduction_axis(0, count)}});
    const Scalar mean = shares / cast(DType::f64, tensor::index_value(count));
    return k_indices.map(product_, cast(DType::f32, tensor::apply(ScalarOp::sqrt, {mean})));
  }

  // The load of a word, and the step of its row.
  std::pair<Scalar, Scalar> add_rows(const Scalar& balance) {
    std::vector<int> axes(op_.rank());
    std::iota(axes.begin(), axes.end(), 0);
    std::erase(axes, contraction_.column_axis);
    const Subspace rows = subspace(axes);
    const Scalar balanced = contraction_.rows * balance;
    const Scalar step =
        rows.map(product_, step_for(rows.sum(product_, op_.reduction, square(balanced))));
    const Scalar factor = rows.map(product_, number(1) / step);
    // The words have no vector axis, so that they can share a kernel with what computes the rows.
    return {subspace(axes, words_).map(product_, word_of(rounded(balanced, factor))), step};
  }

  // The load of a word from the panels, and the step of its column.
  std::pair<Scalar, Scalar> add_columns(const Scalar& balance, int64_t width) {
    // A weight without balance is 0, or has to spoil its column.
    const Scalar balanced =
        contraction_.columns /
        tensor::select(tensor::apply(ScalarOp::equal, {balance, number(0)}), number(1), balance);
    const Scalar quarter = columns().sum(product_, op_.reduction, square(balanced)) *
                           tensor::constant(DType::f64, 0.25);
    const Scalar largest = columns().maximum(product_, op_.reduction, square(balanced));
    const Scalar step =
        columns().map(product_, step_for(tensor::apply(ScalarOp::max, {quarter, largest})));
    return {product_.store(words_, word_of(rounded(balanced, number(1) / step)), width), step};
  }

  IntegerProduct product_;
  const Op& op_;
  const Contraction& contraction_;
  Shape words_;  // The reduction axes, with words in place of K.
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

}  // namespace

bool can_round(const Function& function, const Op& op, const Contraction& contraction) {
  const auto is_constant = [&](int axis) { return op.shape[axis].is_constant(); };
  return op.reduction.back().is_constant() && is_constant(contraction.column_axis) &&
         contraction.columns->guards.empty() &&
         std::ranges::all_of(contraction.batch_axes, is_constant) &&
         find_depth_axis(function, op, contraction.rows) >= 0 && has_float_weights(function, op);
}

bool rounding_pays(const Function& function, const Op& op, const Contraction& contraction) {
  return can_round(function, op, contraction) &&
         op.reduction.back().offset() >= tuning::least_rounded_k &&
         op.shape[contraction.column_axis].offset() >= tuning::least_rounded_columns;
}

bool int16_pays(const Function& function, const Op& op, const Contraction& contraction,
                const target::Target& target) {
  const Expr terms = sym::product(op.reduction);
  return tiles::find_int16_operation(target) != nullptr &&
         rounding_pays(function, op, contraction) &&
         terms.constant().value_or(INT64_MAX) <= longest_k &&
         (terms == op.reduction.back() ||
          op.shape[contraction.column_axis].offset() >= tuning::least_int16_columns_under_window);
}

Scalar add_int16_sums(Function& function, const Op& op, const Contraction& contraction,
                      const target::Target& target) {
  return FixedPointProduct(function, op, contraction)
      .add(*tiles::find_int16_operation(target),
           narrow_panel_width(target, op.shape[contraction.column_axis]));
}

}  // namespace anyshape::graph
