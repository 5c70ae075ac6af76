#include "graph/quantize/byte_dots.h"

#include <utility>

#include "graph/quantize/excess.h"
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

// Whether it takes four bytes of each operand, with every value of a byte.
bool multiplies_bytes(const TileOperation& operation) {
  return operation.k == 4 && operation.words == 1 && operation.a.most - operation.a.least == 255 &&
         holds(operation.b, signed_byte);
}

Expr column_of(const IntegerProduct& product) {
  const int axis = product.contraction.column_axis;
  return tensor::output_axis(axis, product.op.shape[axis]);
}

// Words of the bytes of `words` that `steps` name, as in an Excess.
Value add_repeated_steps(IntegerProduct& product, Value words, const Array& steps) {
  const Value table = product.add(tensor::constant_op(steps));
  Shape shape = product.function[words].shape;
  const Scalar count = word_constant(shape.back().offset());
  shape.back() = steps.shape[1];
  Shape at = tensor::output_axes(shape);
  const Expr word = std::exchange(at.back(), tensor::data_index(0));
  std::vector<Scalar> bytes;
  for (int part = 0; part < 4; ++part) {
    const Scalar step = tensor::load(product.function, table, {part, word});
    const Scalar holder = tensor::indirect_load(
        words, DType::i32, at, {cast(DType::i64, binary(ScalarOp::rem, step, count))});
    bytes.push_back(binary(ScalarOp::shift_right, holder, step / count * word_constant(8)));
  }
  return product.add(tensor::compute_op(shape, word_of(bytes, 8)));
}

// The sums of `own` rows with `codes`, whose pairs are cut down so that they cannot saturate.
Value add_saturating(IntegerProduct& product, const TileOperation& dot, Value own,
                     const Scalar& codes, const Excess& excess, int64_t width) {
  const Expr words = product.function[own].shape.back();
  const Expr iterations = words + excess.steps.shape[1];
  const Expr iteration = tensor::reduction_axis(0, iterations);
  std::vector<Scalar> bytes = product.spaced(codes, iteration, words, 4);
  for (const int second : {1, 3}) bytes[second] = without_excess(bytes[second - 1], bytes[second]);
  Scalar word = word_of(bytes, 8);
  Value rows = own;
  if (iterations != words) {
    const Scalar further = tensor::guarded_load(product.add(tensor::constant_op(excess.weights)),
                                                {iteration - words, column_of(product)},
                                                {iteration - words}, word_constant(0));
    word = tensor::select(tensor::holds(iteration - words), further, word);
    rows = product.add(tensor::concat_op(product.function,
                                         {own, add_repeated_steps(product, own, excess.steps)},
                                         product.function[own].rank() - 1));
  }
  return product.add_packed({iterations},
                            tensor::tile(dot, {product.load_rows(rows, {iteration}),
                                               product.store({iterations}, word, width)}));
}

Value add_exact(IntegerProduct& product, const TileOperation& dot, Value rows, const Scalar& codes,
                int64_t width) {
  const Expr words = product.function[rows].shape.back();
  const Expr iteration = tensor::reduction_axis(0, words);
  const Scalar panels =
      product.store({words}, word_of(product.spaced(codes, iteration, words, 4), 8), width);
  return product.add_packed({words},
                            tensor::tile(dot, {product.load_rows(rows, {iteration}), panels}));
}

}  // namespace

Scalar add_byte_dots(IntegerProduct& product, const Coded& weights, const target::Target& target,
                     int64_t width) {
  const TileOperation* dot = find_tile_operation(target, multiplies_bytes);
  if (dot == nullptr) return nullptr;
  const auto inputs = split_zero(product.function, product.rows.steps, {dot->a.least, dot->a.most});
  if (!inputs || inputs->zero->type != DType::i32 || product.is_summed_over(inputs->zero) ||
      product.last_axis > 0 || !product.contraction.rows->guards.empty() ||
      !product.depth.is_constant() ||
      !product.op.shape[product.contraction.column_axis].is_constant()) {
    return nullptr;
  }
  std::optional<Excess> excess;
  if (dot->caveat == target::Caveat::saturates_pairs) {
    excess = find_excess(product.function, weights.code, tensor::reduction_axis(0, product.depth),
                         column_of(product));
    if (!excess) return nullptr;
  }
  const Expr words = sym::ceil_div(product.depth, 4);
  const Value own = product.add_row_words({words}, [&](const Shape& at) {
    return word_of(product.spaced(product.from_floats(inputs->code), at[0], words, 4), 8);
  });
  const Value sums = excess ? add_saturating(product, *dot, own, weights.code, *excess, width)
                            : add_exact(product, *dot, own, weights.code, width);

  // (a − p)(w − q) = aw − p(w − q) − qa
  Scalar sum = tensor::load(product.function, sums, tensor::output_axes(product.op.shape));
  if (!is_zero(inputs->zero)) {
    sum = sum -
          product.in_product(inputs->zero) * (product.add_side_sum({product.depth}, weights.code) -
                                              weights.zero * word_constant(product.depth.offset()));
  }
  if (is_zero(weights.zero)) return sum;
  const Scalar word = product.load_rows(own, {tensor::reduction_axis(0, words)});
  const Scalar ones = word_constant(0x01010101);
  return sum - weights.zero * product.add_side_sum({words}, tensor::tile(*dot, {word, ones}));
}

}  // namespace anyshape::graph
