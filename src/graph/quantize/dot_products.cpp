#include "graph/quantize/dot_products.h"

#include <algorithm>
#include <array>
#include <limits>

#include "graph/analysis/access.h"
#include "graph/quantize/byte_dots.h"
#include "graph/quantize/dequantization.h"
#include "graph/quantize/integer_product.h"
#include "graph/quantize/nibble_dots.h"
#include "tensor/tile.h"

namespace anyshape::graph {

using sym::Expr;
using sym::Range;
using target::Caveat;
using target::TileOperation;
using tensor::cast;
using tensor::Function;
using tensor::Op;
using tensor::Scalar;
using tensor::Shape;
using tensor::Value;

namespace {

constexpr Range signed_half{-32768, 32767};
// With a lesser depth or fewer columns, Winograd's inner product would not pay for its corrections.
constexpr int64_t least_crossed = 128;

bool lacks_scales_in_padding(const IntegerProduct& product) {
  return !product.contraction.rows->guards.empty() &&
         std::ranges::any_of(long_axes(product.row_shape),
                             [&](int axis) { return uses_axis(product.rows.scale, axis); });
}

bool may_overflow(const IntegerProduct& product) {
  auto largest = static_cast<double>(sym::product(product.op.reduction).range().max);
  for (const Scaled* factor : {&product.rows, &product.columns}) {
    const auto range = range_of(product.function, factor->steps);
    if (!range) return true;
    largest *= static_cast<double>(std::max(-range->min, range->max));
  }
  return largest > std::numeric_limits<int32_t>::max();
}

// The sum of the dot products of `rows` and `codes`, which have twice `iterations` steps.
Scalar add_crossed(IntegerProduct& product, const TileOperation& dot, const Scalar& rows,
                   const Scalar& codes, const Expr& iterations, int64_t width) {
  const auto half = [&](const Scalar& words, const Expr& which) {
    return tensor::substitute(
        words, {{product.step_name, tensor::reduction_axis(0, iterations) + which * iterations}});
  };
  const Scalar both = half(codes, tensor::reduction_axis(1, 2));
  const Scalar panels =
      cast(DType::i32, product.store({iterations, 2}, cast(DType::u16, both), width));
  const auto panel = [&](int which) {
    return tensor::substitute(panels, {{tensor::reduction_axis_name(1), which}});
  };
  const Scalar x = half(rows, 0);
  const Scalar y = half(rows, 1);
  const Scalar none = word_constant(0);
  const Scalar of_rows =
      product.add_side_sum({iterations}, tensor::reference_body(dot, std::array{x, y, none, none}));
  const Scalar of_columns = product.add_side_sum(
      {iterations},
      tensor::reference_body(dot, std::array{none, none, half(codes, 0), half(codes, 1)}));
  const Value sums =
      product.add_packed({iterations}, tensor::tile(dot, {x, y, panel(0), panel(1)}));
  return tensor::load(product.function, sums, tensor::output_axes(product.op.shape)) - of_rows -
         of_columns;
}

// The best operation on 16-bit rows with values in `range`.
const TileOperation* find_i16_operation(const target::Target& target, Range range, bool may_cross) {
  return find_tile_operation(target, [&](const TileOperation& operation) {
    return operation.a.type == DType::i16 && holds(operation.a, range) &&
           holds(operation.b, signed_byte) &&
           (operation.caveat == Caveat::none ||
            (operation.caveat == Caveat::adds_cross_terms && may_cross));
  });
}

// One i32 sum over the whole depth: on 16-bit rows, unless dots of bytes can do it.
std::optional<Value> add_by_pairs(IntegerProduct& product, const target::Target& target) {
  const int64_t width =
      narrow_panel_width(target, product.op.shape[product.contraction.column_axis]);
  const auto coded = split_zero(product.function, product.columns.steps, signed_byte);
  const auto range = range_of(product.function, product.rows.steps);
  const Scalar scale = product.in_product(product.rows.scale) * product.columns.scale;
  if (!coded || coded->zero->type != DType::i32 || !range || !is_within(range, signed_half) ||
      product.is_summed_over(scale) || lacks_scales_in_padding(product) ||
      product.is_summed_over(coded->zero) ||
      (product.op.type == DType::f32 && may_overflow(product))) {
    return std::nullopt;
  }
  const auto scaled = [&](const Scalar& sum) {
    return product.add(tensor::compute_op(
        product.op.shape, product.op.type == DType::i32 ? sum : cast(DType::f32, sum) * scale));
  };
  if (const Scalar sum = add_byte_dots(product, *coded, target, width)) return scaled(sum);
  const bool crossing_pays =
      product.last_axis == 0 && product.contraction.batch_axes.empty() &&
      product.depth.range().min >= least_crossed &&
      product.op.shape[product.contraction.column_axis].range().min >= least_crossed;
  const TileOperation* exact = find_i16_operation(target, *range, false);
  if (exact == nullptr) return std::nullopt;
  const TileOperation* dot = find_i16_operation(target, *range, crossing_pays);
  const bool crosses = dot->caveat == Caveat::adds_cross_terms;
  // A word holds a step from each half of the depth, so that whole vectors are packed at once.
  const Expr pairs =
      crosses ? 2 * sym::ceil_div(product.depth, 4) : sym::ceil_div(product.depth, 2);
  Shape steps = product.op.reduction;
  steps.back() = pairs;
  const Expr pair = tensor::reduction_axis(product.last_axis, pairs);
  const Value words = product.add_row_words(
      {pairs}, [&](const Shape& at) { return word_of(product.row_steps(at[0], pairs, 2), 16); });
  const Scalar rows = product.load_rows(words, {pair});
  const Scalar codes =
      word_of({product.at_step(coded->code, pair), product.at_step(coded->code, pair + pairs)}, 8);

  Scalar sum;
  if (crosses) {
    sum = add_crossed(product, *dot, rows, codes, sym::ceil_div(product.depth, 4), width);
  } else {
    const Scalar panels = cast(DType::i32, product.store(steps, cast(DType::u16, codes), width));
    const Value sums = product.add_packed(steps, tensor::tile(*dot, {rows, panels}));
    if (product.op.type == DType::i32 && is_zero(coded->zero)) return sums;
    sum = tensor::load(product.function, sums, tensor::output_axes(product.op.shape));
  }
  if (!is_zero(coded->zero)) {
    // The zero point takes a multiple of each row's sum off.
    sum = sum - coded->zero * product.add_side_sum(
                                  steps, tensor::tile(*exact, {rows, word_constant(0x0101)}));
  }
  return scaled(sum);
}

// The axis of the rows' source that the last reduction axis runs through, whole and alone; or −1.
int find_depth_axis(const Function& function, const Op& op, const Scalar& rows) {
  const Expr step = tensor::reduction_axes(op.reduction).back();
  const auto uses = [&](const Expr& index) { return sym::depends_on(index, step.name()); };
  const auto found = std::ranges::find(rows->indices, step);
  const auto axis = static_cast<int>(found - rows->indices.begin());
  const bool fits = found != rows->indices.end() &&
                    std::ranges::count_if(rows->indices, uses) == 1 &&
                    std::ranges::none_of(rows->guards, uses) && rows->bits == 0 &&
                    function[rows->source].shape[axis] == op.reduction.back();
  return fits ? axis : -1;
}

}  // namespace

std::optional<Value> add_dot_products(Function& function, const Op& op,
                                      const target::Target& target) {
  const auto sums_integers = [](const TileOperation& operation) {
    return operation.accumulator == DType::i32;
  };
  if (find_tile_operation(target, sums_integers) == nullptr) return std::nullopt;
  const auto contraction = match_product(op);
  if (!contraction || (op.type != DType::i32 && op.type != DType::f32) ||
      op.reduction.back().range().max < few_channels) {
    return std::nullopt;
  }
  const int depth_axis = find_depth_axis(function, op, contraction->rows);
  if (depth_axis < 0) return std::nullopt;
  IntegerProduct product(function, op, *contraction, depth_axis);
  if (const auto result = add_nibble_dots(product, target)) return result;
  return add_by_pairs(product, target);
}

}  // namespace anyshape::graph
