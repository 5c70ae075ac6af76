#include "graph/quantize/nibble_dots.h"

#include <numeric>

#include "graph/quantize/dequantization.h"
#include "graph/quantize/exact_halves.h"
#include "tensor/tile.h"
#include "tiles/dot_product.h"
#include "tiles/words.h"

namespace anyshape::graph {

using sym::Expr;
using sym::Range;
using target::TileOperation;
using tensor::cast;
using tensor::Scalar;
using tensor::ScalarOp;
using tensor::Shape;
using tensor::Value;
using tiles::word_constant;
using tiles::word_of;

namespace {

constexpr Range nibble{0, 15};
// A block is one iteration of the micro-kernel, which keeps all its weights in registers.
constexpr int64_t longest_block = 32;
// One word of nibbles.
constexpr int64_t shortest_block = 8;

// For each block of each row: the sum of its values, times its scale and −`factor`.
Value add_block_sums(IntegerProduct& product, const TileOperation& dot, Value words, int64_t block,
                     const Scalar& factor) {
  Shape shape = product.function[words].shape;
  Shape at = tensor::output_axes(shape);
  shape.pop_back();
  at.back() = tensor::reduction_axis(0, block / 4);
  const Scalar sum =
      tensor::tile(dot, {word_constant(0x01010101), tensor::load(product.function, words, at)});
  const Scalar scale = product.at_k(product.rows.scale, at[shape.size() - 1] * block);
  return product.add(
      tensor::reduce_op(shape, tensor::Reducer::sum, {block / 4},
                        cast(DType::f32, sum) * (scale * tensor::apply(ScalarOp::neg, {factor}))));
}

}  // namespace

std::optional<Value> add_nibble_dots(IntegerProduct& product, const target::Target& target) {
  const TileOperation* dot =
      tiles::find_exact_operation(target, [](const TileOperation& operation) {
        return operation.k == 4 && operation.words == 1 && holds(operation.a, nibble) &&
               holds(operation.b, signed_byte);
      });
  // A block's weights fill the registers, so the tile is only one vector wide.
  const int64_t width = vector_lanes(target, DType::i32);
  const auto weights = split_zero_point(product.function, product.columns.integer, nibble);
  if (dot == nullptr || !weights || product.op.type != DType::f32 || product.last_axis > 0 ||
      !product.contraction.rows->guards.empty() ||
      !is_within(range_of(product.function, product.rows.integer), signed_byte)) {
    return std::nullopt;
  }
  int64_t block = longest_block;
  for (const Scalar& x : {product.rows.scale, product.columns.scale, weights->zero_point}) {
    block = std::gcd(block, block_along(x, product.k_name));
  }
  if (block < shortest_block || product.depth.range().min <= block) return std::nullopt;
  const Expr blocks = sym::ceil_div(product.depth, block);
  const Expr iteration = tensor::reduction_axis(0, blocks);
  const int64_t words = block / 4;

  // Word w of a block holds its K indices w, w + words, …, so that packing works on whole vectors.
  const Value rows = product.add_row_words({blocks, words}, [&](const Shape& at) {
    return word_of(product.row_values(at[0] * block + at[1], words, 4), 8);
  });
  // A stored word of weights serves two of those: its low nibbles one in the first half of the
  // block's words, and its high nibbles one in the second.
  std::vector<Scalar> nibbles;
  nibbles.reserve(8);
  for (int part = 0; part < 8; ++part) {
    const Expr word = tensor::reduction_axis(1, words / 2) + part % 2 * (words / 2);
    nibbles.push_back(product.at_k(weights->value, iteration * block + word + part / 2 * words));
  }
  const Scalar panels = product.store({blocks, words / 2}, word_of(nibbles, 4), width);
  std::vector<Scalar> operands;
  for (int64_t word = 0; word < words; ++word) {
    Scalar bytes =
        tensor::substitute(panels, {{tensor::reduction_axis_name(1), word % (words / 2)}});
    if (word >= words / 2) bytes = tensor::apply(ScalarOp::shift_right, {bytes, word_constant(4)});
    bytes = tensor::apply(ScalarOp::bit_and, {bytes, word_constant(0x0F0F0F0F)});
    operands.insert(operands.end(), {bytes, product.load_rows(rows, {iteration, word})});
  }
  const Scalar sum = tensor::tile(*dot, std::move(operands));

  const auto of_block = [&](const Scalar& x) {
    if (x->op == ScalarOp::constant) return x;
    return product.store({blocks}, product.at_k(x, iteration * block), width);
  };
  // Σ a (w − q) = Σ aw − q Σ a. The rows' sums serve all columns, and a constant zero point q is
  // multiplied into them beforehand.
  const bool is_fixed = weights->zero_point->op == ScalarOp::constant;
  const Scalar factor =
      is_fixed ? cast(DType::f32, weights->zero_point) : tensor::constant(DType::f32, 1);
  Scalar offset =
      product.load_rows(add_block_sums(product, *dot, rows, block, factor), {iteration});
  if (!is_fixed) {
    const bool is_byte = is_within(range_of(product.function, weights->zero_point), signed_byte);
    offset = offset * cast(DType::f32, of_block(is_byte ? cast(DType::i8, weights->zero_point)
                                                        : weights->zero_point));
  }
  const Scalar scaled = tensor::apply(
      ScalarOp::multiply_add,
      {cast(DType::f32, sum),
       product.in_product(product.at_k(product.rows.scale, iteration * block)), offset});
  // As float32, the scales would be a fifth of the bytes that a token reads.
  const DType stored = narrowest_exact_type(product.function, product.columns.scale, target);
  return product.add_packed(
      {blocks}, scaled * cast(DType::f32, of_block(cast(stored, product.columns.scale))));
}

}  // namespace anyshape::graph
