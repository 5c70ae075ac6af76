#include "graph/quantize/word_fields.h"

#include "tiles/words.h"

namespace anyshape::graph {

using tensor::apply;
using tensor::bitcast;
using tensor::Scalar;
using tensor::ScalarOp;
using tiles::word_constant;

namespace {

constexpr int half_bits = 16;
// Of an f32.
constexpr int fraction_bits = 23;
constexpr int exponent_bias = 127;
constexpr int32_t exponent_mask = 0x7F800000;

Scalar word_value(const sym::Expr& value) {
  return tensor::cast(DType::i32, tensor::index_value(value));
}

Scalar mask_of(const WordField& field) { return word_constant((1 << field.bits) - 1); }

}  // namespace

Scalar extract(const WordField& field) {
  const Scalar place = word_value(sym::mod(field.number, 2 * half_bits / field.bits) * field.bits);
  return apply(ScalarOp::bit_and,
               {apply(ScalarOp::shift_right, {field.word, place}), mask_of(field)});
}

// A field in the low half of a word lies within an f32's fraction. Under the exponent for which its
// lowest bit is worth 1, it reads as a power of two plus its value. All bits of the exponent are
// set once for each half, so that a single mask then picks a field and its exponent.
Scalar centred_float(const WordField& field, const Scalar& zero_point) {
  const int in_half = half_bits / field.bits;
  const sym::Expr half = sym::mod(sym::floor_div(field.number, in_half), 2);
  const Scalar low =
      apply(ScalarOp::shift_right,
            {bitcast(DType::u32, field.word), bitcast(DType::u32, word_value(half * half_bits))});
  const Scalar marked =
      apply(ScalarOp::bit_or, {bitcast(DType::i32, low), word_constant(exponent_mask)});
  const Scalar place = word_value(sym::mod(field.number, in_half) * field.bits);
  const Scalar mask = apply(ScalarOp::shift_left, {mask_of(field), place});
  const Scalar power =
      apply(ScalarOp::shift_left,
            {word_constant(exponent_bias + fraction_bits) - place, word_constant(fraction_bits)});
  const Scalar biased = apply(ScalarOp::bit_and, {marked, apply(ScalarOp::bit_or, {mask, power})});
  return bitcast(DType::f32, biased) -
         (bitcast(DType::f32, power) + tensor::cast(DType::f32, zero_point));
}

}  // namespace anyshape::graph
