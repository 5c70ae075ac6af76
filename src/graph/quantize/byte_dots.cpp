#include "graph/quantize/byte_dots.h"

#include "graph/quantize/dequantization.h"
#include "graph/quantize/dot_sums.h"
#include "tiles/words.h"

namespace anyshape::graph {

using sym::Expr;
using target::TileOperation;
using tensor::Scalar;

namespace {

// Whether it takes four bytes of each operand, with every value of a byte.
bool multiplies_bytes(const TileOperation& operation) {
  return operation.k == 4 && operation.words == 1 && operation.a.most - operation.a.least == 255 &&
         holds(operation.b, signed_byte);
}

// The rows as bytes that `operation` takes, and a zero point that is the same all along K.
std::optional<Quantized> rows_as_bytes(const IntegerProduct& product, const Quantized& weights,
                                       const TileOperation& operation) {
  auto rows = split_zero_point(product.function, product.rows.integer,
                               {operation.a.least, operation.a.most});
  if (!rows || rows->zero_point->type != DType::i32) return std::nullopt;
  const Scalar& zero_point = rows->zero_point;
  if (product.contraction.rows->guards.empty()) {
    return product.is_summed_over(product.in_product(zero_point)) ? std::nullopt : rows;
  }
  // A convolution is padded with the zero point, in whole words. Their bytes beyond K would count
  // in the sums of the rows, which only weights with a zero point need.
  const bool pads =
      zero_point->op == tensor::ScalarOp::constant &&
      holds(operation.a, range_of(product.function, zero_point).value_or(sym::Range())) &&
      (sym::exact_div(product.depth, operation.k) || is_zero(weights.zero_point));
  return pads ? rows : std::nullopt;
}

int32_t padding_of(const Quantized& rows) {
  if (rows.zero_point->op != tensor::ScalarOp::constant) return 0;
  return static_cast<int32_t>(tiles::word_of(std::vector(4, rows.zero_point), 8)->bits);
}

}  // namespace

Scalar add_byte_dots(IntegerProduct& product, const Quantized& weights,
                     const target::Target& target, int64_t width) {
  const Expr terms = sym::product(product.op.reduction);
  if (!terms.is_constant() || !product.op.shape[product.contraction.column_axis].is_constant()) {
    return nullptr;
  }
  const auto dot =
      find_dot_product(product, weights.value, target, [&](const TileOperation& operation) {
        return multiplies_bytes(operation) && rows_as_bytes(product, weights, operation);
      });
  if (!dot) return nullptr;
  const Quantized inputs = rows_as_bytes(product, weights, dot->operation()).value();
  const Expr words = count_words(product, *dot);
  // A single word is the same either way, and is better made along the rows.
  const bool is_spread = dot->spreads_words() || words == 1;
  const auto spread_word = [&](const tensor::Shape& at) {
    return tiles::word_of(product.spaced(product.from_floats(inputs.value), at[0], words, 4), 8);
  };
  const RowWords rows{
      is_spread ? product.add_row_words({words}, spread_word)
                : product.add_neighbour_words(words, inputs.value, dot->operation().a.type),
      padding_of(inputs)};
  const auto weights_of = [&](const Expr& word) {
    return is_spread ? product.spaced(weights.value, word, words, 4)
                     : product.spaced(weights.value, 4 * word, 1, 4);
  };
  Scalar sum = add_dot_sum(product, *dot, rows, weights_of, width);

  // With the zero points p and q: Σ (a − p)(w − q) = Σ aw − p (Σ w − qK) − q Σ a
  if (!is_zero(inputs.zero_point)) {
    const Scalar column_sum = product.add_side_sum(product.op.reduction, weights.value) -
                              weights.zero_point * tiles::word_constant(terms.offset());
    sum = sum - product.in_product(inputs.zero_point) * column_sum;
  }
  if (is_zero(weights.zero_point)) return sum;
  return sum - weights.zero_point * add_row_sum(product, *dot, rows);
}

}  // namespace anyshape::graph
