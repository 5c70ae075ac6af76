#include "graph/quantize/nibble_dots.h"

#include <numeric>

#include "graph/quantize/dequantization.h"
#include "tensor/tile.h"

namespace anyshape::graph {

using sym::Expr;
using sym::Range;
using target::TileOperation;
using tensor::cast;
using tensor::Scalar;
using tensor::ScalarOp;
using tensor::Shape;
using tensor::Value;

namespace {

constexpr Range nibble{0, 15};
// The products of a nibble and a byte that 16-bit halves can sum between them.
constexpr int64_t longest_block = 32;
constexpr int64_t shortest_block = 8;

// −`factor` × the sum of each block of the rows.
Value add_block_sums(IntegerProduct& product, const TileOperation& dot, Value words, int64_t block,
                     const Scalar& factor) {
  Shape shape = product.function[words].shape;
  Shape at = tensor::output_axes(shape);
  shape.pop_back();
  at.back() = tensor::reduction_axis(0, block / 4);
  const Scalar sum =
      tensor::tile(dot, {word_constant(0x01010101), tensor::load(product.function, words, at)});
  const Scalar scale = product.at_step(product.rows.scale, at[shape.size() - 1] * block);
  return product.add(
      tensor::reduce_op(shape, tensor::Reducer::sum, {block / 4},
                        cast(DType::f32, sum) * (scale * tensor::apply(ScalarOp::neg, {factor}))));
}

}  // namespace

std::optional<Value> add_nibble_dots(IntegerProduct& product, const target::Target& target) {
  const TileOperation* dot = find_tile_operation(target, [](const TileOperation& operation) {
    return operation.k == 4 && operation.words == 1 && operation.caveat == target::Caveat::none &&
           holds(operation.a, nibble) && holds(operation.b, signed_byte);
  });
  // A block's codes fill the registers, so its tile is one vector wide.
  const int64_t width = vector_lanes(target, DType::i32);
  const auto coded = split_zero(product.function, product.columns.steps, nibble);
  if (dot == nullptr || !coded || product.op.type != DType::f32 || product.last_axis > 0 ||
      !product.contraction.rows->guards.empty() ||
      !is_within(range_of(product.function, product.rows.steps), signed_byte)) {
    return std::nullopt;
  }
  int64_t block = longest_block;
  for (const Scalar& x : {product.rows.scale, product.columns.scale, coded->zero}) {
    block = std::gcd(block, block_along(x, product.step_name));
  }
  if (block < shortest_block || product.depth.range().min <= block) return std::nullopt;
  const Expr blocks = sym::ceil_div(product.depth, block);
  const Expr iteration = tensor::reduction_axis(0, blocks);
  const int64_t words = block / 4;

  // Word w of a block holds its steps w, w + words, …, so that whole vectors are packed at once.
  const Value rows = product.add_row_words({blocks, words}, [&](const Shape& at) {
    return word_of(product.row_steps(at[0] * block + at[1], words, 4), 8);
  });
  // The low nibbles go with the first half of those words, and the high ones with the second.
  std::vector<Scalar> nibbles;
  nibbles.reserve(8);
  for (int part = 0; part < 8; ++part) {
    const Expr word = tensor::reduction_axis(1, words / 2) + part % 2 * (words / 2);
    nibbles.push_back(product.at_step(coded->code, iteration * block + word + part / 2 * words));
  }
  const Scalar panels = product.store({blocks, words / 2}, word_of(nibbles, 4), width);
  std::vector<Scalar> operands;
  for (int64_t word = 0; word < words; ++word) {
    Scalar codes =
        tensor::substitute(panels, {{tensor::reduction_axis_name(1), word % (words / 2)}});
    if (word >= words / 2) codes = binary(ScalarOp::shift_right, codes, word_constant(4));
    codes = binary(ScalarOp::bit_and, codes, word_constant(0x0F0F0F0F));
    operands.insert(operands.end(), {codes, product.load_rows(rows, {iteration, word})});
  }
  const Scalar sum = tensor::tile(*dot, std::move(operands));

  const auto of_block = [&](const Scalar& x) {
    if (x->op == ScalarOp::constant) return x;
    return product.store({blocks}, product.at_step(x, iteration * block), width);
  };
  // What the zero point takes off a block is the same for all columns, but for a factor.
  const bool is_fixed = coded->zero->op == ScalarOp::constant;
  const Scalar factor = is_fixed ? cast(DType::f32, coded->zero) : tensor::constant(DType::f32, 1);
  Scalar offset =
      product.load_rows(add_block_sums(product, *dot, rows, block, factor), {iteration});
  if (!is_fixed) {
    const bool is_byte = is_within(range_of(product.function, coded->zero), signed_byte);
    offset =
        offset * cast(DType::f32, of_block(is_byte ? cast(DType::i8, coded->zero) : coded->zero));
  }
  const Scalar scaled = tensor::apply(
      ScalarOp::multiply_add,
      {cast(DType::f32, sum),
       product.in_product(product.at_step(product.rows.scale, iteration * block)), offset});
  return product.add_packed({blocks}, scaled * of_block(product.columns.scale));
}

}  // namespace anyshape::graph
