// With the points 0, ±1, ±2 and infinity, the transforms of pixels and of products have integer
// coefficients. Those of the weights are multiplied by their common denominator, so the algorithm
// gives a multiple of each sum. Products may wrap round, since all of it is arithmetic modulo 2³².
// There the denominator's odd part has an inverse, and its power of two costs the sum as many bits.

#include "graph/quantize/integer_winograd.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "graph/analysis/access.h"
#include "graph/quantize/dequantization.h"
#include "graph/select/winograd_stages.h"
#include "target/tuning/selection.h"
#include "tensor/tile.h"
#include "tiles/byte_weights.h"
#include "tiles/dot_product.h"
#include "tiles/words.h"

namespace anyshape::graph {

using sym::Expr;
using sym::Range;
using target::TileOperation;
using tensor::Op;
using tensor::Scalar;
using tensor::ScalarOp;
using tensor::Shape;
using tiles::word_constant;

namespace {

struct IntegerForm {
  WinogradPoints points;
  /// The denominator is `odd_part` × 2^`shift`, and `inverse` × `odd_part` is 1 modulo 2³².
  int odd_part = 1;
  int32_t inverse = 1;
  int shift = 0;
  /// The most that the transforms multiply a pixel or a weight by.
  int pixel_gain = 1;
  int weight_gain = 1;
};

constexpr IntegerForm small_tile{{2}, 1, 1, 2, 4, 9};
constexpr IntegerForm large_tile{{4, 1, 2, 4}, 9, 0x38E38E39, 6, 100, 144};

int64_t magnitude(Range range) { return std::max(-range.min, range.max); }

// A bound on the magnitude of every sum, from the weights themselves; or nothing.
std::optional<int64_t> largest_sum(const IntegerProduct& product, Range rows) {
  const int column_axis = product.contraction.column_axis;
  const Expr& columns = product.op.shape[column_axis];
  Shape axes = tensor::reduction_axes(product.op.reduction);
  axes.push_back(tensor::output_axis(column_axis, columns));
  const auto weights = tiles::find_byte_weights(product.function, product.columns.integer, axes);
  if (!weights) return std::nullopt;
  const int64_t above = std::max<int64_t>(rows.max, 0);
  const int64_t below = std::max<int64_t>(-rows.min, 0);
  int64_t largest = 0;
  for (int64_t column = 0; column < columns.offset(); ++column) {
    int64_t positive = 0;
    int64_t negative = 0;
    for (int64_t tap = 0; tap < 9; ++tap) {
      for (int64_t k = 0; k < product.depth.offset(); ++k) {
        const int weight = weights->at(std::array{tap / 3, tap % 3, k, column});
        positive += std::max(weight, 0);
        negative += std::max(-weight, 0);
      }
    }
    largest = std::max(
        {largest, positive * above + negative * below, positive * below + negative * above});
  }
  return largest;
}

bool is_exact(const IntegerForm& form, const IntegerProduct& product, Range rows, Range weights) {
  const int64_t most = INT32_MAX >> form.shift;
  return magnitude(rows) * form.pixel_gain <= INT16_MAX &&
         magnitude(weights) * form.weight_gain <= INT16_MAX &&
         (9 * product.depth.offset() * magnitude(rows) * magnitude(weights) <= most ||
          largest_sum(product, rows).value_or(INT64_MAX) <= most);
}

Array coefficients_of(const IntegerForm& form) {
  std::vector<int32_t> table;
  for (const double coefficient : form.points.weight_coefficients()) {
    table.push_back(static_cast<int32_t>(std::lround(coefficient * (form.odd_part << form.shift))));
  }
  const int size = form.points.size();
  return {DType::i32, {size, size, 3, 3}, Bytes::copy(table.data(), table.size() * 4)};
}

// Two channels are transformed at once, as the number low + 2¹⁶ high. That differs from their word
// only where a negative low half borrows from the high one.
constexpr int32_t low_sign = 0x8000;

Scalar number_of(const Scalar& word) {
  return tensor::apply(ScalarOp::bit_xor, {word, word_constant(low_sign)}) -
         word_constant(low_sign);
}

Scalar word_of(const Scalar& number, const Shape& /*at*/) {
  return tensor::apply(ScalarOp::bit_xor,
                       {number + word_constant(low_sign), word_constant(low_sign)});
}

Scalar add_stages(IntegerProduct& product, Convolution convolution, const IntegerForm& form,
                  Range rows, const TileOperation& operation, const target::Target& target) {
  const Expr words = sym::ceil_div(product.depth, 2);
  const Expr& outputs = product.op.shape[product.contraction.column_axis];
  convolution.contraction.rows =
      product.load_rows(product.add_neighbour_words(
                            words, tensor::cast(DType::i32, product.rows.integer), DType::i16),
                        {tensor::reduction_axis(2, words)});
  WinogradStages stages(product.function, product.op, convolution, form.points);
  const auto pixels = [&](const Shape& at) {
    const Scalar word = stages.tiles().tile_element(at);
    return rows.min < 0 ? number_of(word) : word;
  };
  const auto data = stages.add_input_transforms(words, pixels, word_of);
  const auto weights = stages.transform_weights(
      stages.add_taps(tensor::cast(DType::i16, product.columns.integer)), coefficients_of(form));

  const Shape shape = stages.shape(form.points.size(), outputs);
  const Shape at = tensor::output_axes(shape);
  const Expr word = tensor::reduction_axis(0, words);
  std::vector<Scalar> pair;
  for (const Expr& k : {2 * word, 2 * word + 1}) {
    // Beyond K the pixels are 0, so any weight will do.
    pair.push_back(
        kept_inside(product.function, weights({at[1], at[2], k, at[3]}), product.depth - 1 - k));
  }
  const Contraction contraction{
      data({at[0], at[1], at[2], word}), tiles::word_of(pair, 16), 3, {0}, {1, 2}};
  Op sums = tensor::reduce_op(shape, tensor::Reducer::sum, {words}, contraction.rows);
  sums.origins = product.op.origins;
  const Scalar panels =
      add_panels(product.function, sums, contraction, narrow_panel_width(target, outputs), {words},
                 contraction.columns);
  sums.body = tensor::tile(operation, {contraction.rows, panels});
  const Scalar multiple =
      stages.add_output_transforms(stages.reader(stages.add(std::move(sums), 3)));
  return tensor::apply(ScalarOp::shift_right,
                       {multiple * word_constant(form.inverse), word_constant(form.shift)});
}

}  // namespace

Scalar add_integer_winograd(IntegerProduct& product, Range rows, const target::Target& target) {
  const TileOperation* operation = tiles::find_int16_operation(target);
  const auto convolution = match_convolution(product.op);
  const auto weights = range_of(product.function, product.columns.integer);
  if (operation == nullptr || !convolution || !weights || !product.depth.is_constant() ||
      !product.op.shape[product.contraction.column_axis].is_constant()) {
    return nullptr;
  }
  const TileOperation& on_bytes = *tiles::find_exact_operation(
      target, [](const TileOperation& other) { return other.chain == 1; });
  ProductCost direct = ProductCost::of(on_bytes);
  if (on_bytes.a.type != DType::i16) direct.speed *= tuning::byte_dots_lead_over_winograd;
  for (const IntegerForm& form : {large_tile, small_tile}) {
    const int tile = form.points.tile;
    if (choose_winograd_tile(product.op, *convolution, target, direct, ProductCost::of(*operation),
                             tile) == tile &&
        is_exact(form, product, rows, *weights)) {
      return add_stages(product, *convolution, form, rows, *operation, target);
    }
  }
  return nullptr;
}

}  // namespace anyshape::graph
