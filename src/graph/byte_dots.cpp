#include "graph/byte_dots.h"

#include <utility>

#include "graph/excess.h"
#include "tensor/saturating_dot.h"

namespace anyshape::graph {

using sym::Expr;
using sym::Range;
using tensor::cast;
using tensor::Scalar;
using tensor::ScalarOp;
using tensor::Shape;
using tensor::Value;

namespace {

constexpr Range unsigned_byte{0, 255};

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

}  // namespace

Scalar add_byte_dots(IntegerProduct& product, const Coded& weights, int64_t width) {
  const auto inputs = split_zero(product.function, product.rows.steps, unsigned_byte);
  const Expr columns = product.op.shape[product.contraction.column_axis];
  const Expr column = tensor::output_axis(product.contraction.column_axis, columns);
  if (!inputs || inputs->zero->type != DType::i32 || product.is_summed_over(inputs->zero) ||
      product.last_axis > 0 || !product.contraction.rows->guards.empty() ||
      !product.depth.is_constant() || !columns.is_constant()) {
    return nullptr;
  }
  const auto excess =
      find_excess(product.function, weights.code, tensor::reduction_axis(0, product.depth), column);
  if (!excess) return nullptr;

  const Expr words = sym::ceil_div(product.depth, 4);
  const Expr turns = words + excess->steps.shape[1];
  const Expr turn = tensor::reduction_axis(0, turns);
  const Value own = product.add_row_words({words}, [&](const Shape& at) {
    return word_of(product.spaced(product.from_floats(inputs->code), at[0], words, 4), 8);
  });
  std::vector<Scalar> bytes = product.spaced(weights.code, turn, words, 4);
  for (const int second : {1, 3}) bytes[second] = without_excess(bytes[second - 1], bytes[second]);
  Scalar codes = word_of(bytes, 8);
  Value rows = own;
  if (turns != words) {
    const Scalar further =
        tensor::guarded_load(product.add(tensor::constant_op(excess->weights)),
                             {turn - words, column}, {turn - words}, word_constant(0));
    codes = tensor::select(tensor::holds(turn - words), further, codes);
    rows = product.add(tensor::concat_op(product.function,
                                         {own, add_repeated_steps(product, own, excess->steps)},
                                         product.function[own].rank() - 1));
  }
  const Value sums =
      product.add_packed({turns}, tensor::saturating_dot({product.load_rows(rows, {turn}),
                                                          product.store({turns}, codes, width)}));

  // (a − p)(w − q) = aw − p(w − q) − qa
  Scalar sum = tensor::load(product.function, sums, tensor::output_axes(product.op.shape));
  if (!is_zero(inputs->zero)) {
    sum = sum -
          product.in_product(inputs->zero) * (product.add_side_sum({product.depth}, weights.code) -
                                              weights.zero * word_constant(product.depth.offset()));
  }
  if (is_zero(weights.zero)) return sum;
  const Scalar word = product.load_rows(own, {tensor::reduction_axis(0, words)});
  return sum - weights.zero * product.add_side_sum(
                                  {words}, binary(ScalarOp::dot4, word, word_constant(0x01010101)));
}

}  // namespace anyshape::graph
