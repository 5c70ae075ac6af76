// The operands' ranges and scales choose the instruction, whatever the ONNX operator was. The
// instructions are described in target/tile_operations.cpp.
//
// - Bytes by constant bytes: vpdpbusd, sdot, or a GPU's dot product or matrix units. Other x86-64
//   CPUs take pmaddubsw if few weights are large (tiles/x86/saturation.h).
// - Other integers by bytes, on x86-64: vpdpwssd or pmaddwd on 16-bit rows. Large matrices take
//   pmaddwd with Winograd's inner product (tiles/x86/cross_terms.h).
// - Bytes by 4-bit or 2-bit weights: vpdpbusd, sdot, or pmaddubsw, which cannot saturate on these.
//
// Without such an instruction, integers are summed exactly in float32 (exact_sums.h), and scaled
// weights are decoded as a float32 product reads them (narrow_panels.h).

#include "graph/quantize/dot_products.h"

#include <algorithm>
#include <limits>

#include "graph/analysis/access.h"
#include "graph/quantize/byte_dots.h"
#include "graph/quantize/dequantization.h"
#include "graph/quantize/dot_sums.h"
#include "graph/quantize/integer_product.h"
#include "graph/quantize/integer_winograd.h"
#include "graph/quantize/nibble_dots.h"
#include "target/tuning/selection.h"

namespace anyshape::graph {

using sym::Expr;
using sym::Range;
using target::TileOperation;
using tensor::cast;
using tensor::Function;
using tensor::Op;
using tensor::Scalar;
using tensor::Value;

namespace {

bool has_short_k(const Op& op) { return op.reduction.back().range().max < tuning::few_channels; }

// As a convolution of a colour image has.
bool has_pixels_of_one_word(const Op& op) {
  return long_axes(op.reduction).size() > 1 &&
         (op.reduction.back() == 3 || op.reduction.back() == 4);
}

// Whether the rows' scale varies by pixel, and so has no value in a convolution's padding.
bool lacks_scales_in_padding(const IntegerProduct& product) {
  return !product.contraction.rows->guards.empty() &&
         std::ranges::any_of(long_axes(product.row_shape),
                             [&](int axis) { return uses_axis(product.rows.scale, axis); });
}

bool may_overflow(const IntegerProduct& product) {
  auto largest = static_cast<double>(sym::product(product.op.reduction).range().max);
  for (const Scaled* factor : {&product.rows, &product.columns}) {
    const auto range = range_of(product.function, factor->integer);
    if (!range) return true;
    largest *= static_cast<double>(std::max(-range->min, range->max));
  }
  return largest > std::numeric_limits<int32_t>::max();
}

// As `add_byte_dots`, for rows of up to 16 bits with values in `range`. Their zero point is taken
// off as they are packed.
Scalar add_i16_dots(IntegerProduct& product, const Quantized& weights, Range range,
                    const target::Target& target, int64_t width) {
  const auto dot =
      find_dot_product(product, weights.value, target, [&](const TileOperation& operation) {
        return operation.a.type == DType::i16 && holds(operation.a, range) &&
               operation.b.type == DType::i8;
      });
  if (!dot) return nullptr;
  const Expr words = count_words(product, *dot);
  const RowWords rows{
      product.add_neighbour_words(words, cast(DType::i32, product.rows.integer), DType::i16)};
  const auto weights_of = [&](const Expr& word) {
    return product.spaced(weights.value, 2 * word, 1, 2);
  };
  Scalar sum = add_dot_sum(product, *dot, rows, weights_of, width);
  if (is_zero(weights.zero_point)) return sum;
  return sum - weights.zero_point * add_row_sum(product, *dot, rows);
}

// One i32 sum over all of K, which is scaled afterwards.
std::optional<Value> add_i32_sum(IntegerProduct& product, const target::Target& target,
                                 bool has_weights) {
  const int64_t width =
      narrow_panel_width(target, product.op.shape[product.contraction.column_axis]);
  const auto weights = split_zero_point(product.function, product.columns.integer, signed_byte);
  const auto range = range_of(product.function, product.rows.integer);
  const Scalar scale = product.in_product(product.rows.scale) * product.columns.scale;
  if (!weights || weights->zero_point->type != DType::i32 || !range ||
      product.is_summed_over(scale) || lacks_scales_in_padding(product) ||
      product.is_summed_over(weights->zero_point) ||
      (product.op.type == DType::f32 && may_overflow(product))) {
    return std::nullopt;
  }
  // Matrix units load both operands along K.
  product.has_panels_along_k = target.has(target::int8_matrix_feature);
  Scalar sum = has_weights ? add_integer_winograd(product, *range, target) : nullptr;
  if (!sum) sum = add_byte_dots(product, *weights, target, width);
  if (!sum && !has_short_k(product.op))
    sum = add_i16_dots(product, *weights, *range, target, width);
  if (!sum) return std::nullopt;
  if (product.op.type == DType::f32) sum = cast(DType::f32, sum) * scale;
  if (sum->op == tensor::ScalarOp::load) return sum->source;
  return product.add(tensor::compute_op(product.op.shape, sum));
}

}  // namespace

std::optional<Value> add_dot_products(Function& function, const Op& op,
                                      const target::Target& target, bool has_weights) {
  const auto sums_integers = [](const TileOperation& operation) {
    return operation.packing == target::Packing::words;
  };
  if (find_tile_operation(target, sums_integers) == nullptr) return std::nullopt;
  const auto contraction = match_product(op);
  if (!contraction || (op.type != DType::i32 && op.type != DType::f32) ||
      (has_short_k(op) && (target.is_gpu() || !has_pixels_of_one_word(op)))) {
    return std::nullopt;
  }
  const int depth_axis = find_depth_axis(function, op, contraction->rows);
  if (depth_axis < 0) return std::nullopt;
  IntegerProduct product(function, op, *contraction, depth_axis);
  // A GPU's tiles have no scales for blocks. They decode such weights as they fetch them.
  if (!target.is_gpu() && !has_short_k(op)) {
    if (const auto result = add_nibble_dots(product, target)) return result;
  }
  return add_i32_sum(product, target, has_weights);
}

}  // namespace anyshape::graph
