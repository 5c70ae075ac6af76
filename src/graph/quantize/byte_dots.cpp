#include "graph/quantize/byte_dots.h"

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
std::optional<Quantized> rows_as_bytes(const IntegerProduct& product,
                                       const TileOperation& operation) {
  auto rows = split_zero_point(product.function, product.rows.integer,
                               {operation.a.least, operation.a.most});
  const bool fits =
      rows && rows->zero_point->type == DType::i32 && !product.is_summed_over(rows->zero_point);
  return fits ? rows : std::nullopt;
}

}  // namespace

Scalar add_byte_dots(IntegerProduct& product, const Quantized& weights,
                     const target::Target& target, int64_t width) {
  if (product.last_axis > 0 || !product.contraction.rows->guards.empty() ||
      !product.depth.is_constant() ||
      !product.op.shape[product.contraction.column_axis].is_constant()) {
    return nullptr;
  }
  const auto dot =
      find_dot_product(product, weights.value, target, [&](const TileOperation& operation) {
        return multiplies_bytes(operation) && rows_as_bytes(product, operation);
      });
  if (!dot) return nullptr;
  const Quantized inputs = rows_as_bytes(product, dot->operation()).value();
  const Expr words = count_words(product, *dot);
  const tensor::Value rows = product.add_row_words({words}, [&](const tensor::Shape& at) {
    return tiles::word_of(product.spaced(product.from_floats(inputs.value), at[0], words, 4), 8);
  });
  Scalar sum = add_dot_sum(
      product, *dot, rows,
      [&](const Expr& word) { return product.spaced(weights.value, word, words, 4); }, width);

  // With the zero points p and q: Σ (a − p)(w − q) = Σ aw − p (Σ w − qK) − q Σ a
  if (!is_zero(inputs.zero_point)) {
    const Scalar column_sum = product.add_side_sum({product.depth}, weights.value) -
                              weights.zero_point * tiles::word_constant(product.depth.offset());
    sum = sum - product.in_product(inputs.zero_point) * column_sum;
  }
  if (is_zero(weights.zero_point)) return sum;
  return sum - weights.zero_point * add_row_sum(product, *dot, rows);
}

}  // namespace anyshape::graph
