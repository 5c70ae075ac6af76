// `code` is the bit pattern of a narrow element, in an i32. No conversion depends on arithmetic
// with f32 denormals, so a device that flushes them to zero gives the same results.

#include "kernel/narrow.h"

#include <cmath>
#include <unordered_map>

#include "base/narrow.h"

namespace anyshape::kernel {
namespace {

using tensor::bitcast;
using tensor::cast;
using tensor::Scalar;
using tensor::ScalarOp;
using tensor::select;
using Specials = FloatFormat::Specials;

// The fields of an f32.
constexpr int fraction_bits = 23;
constexpr int bias = 127;
constexpr int32_t magnitude_mask = 0x7FFFFFFF;
constexpr int32_t infinity = 0x7F800000;
constexpr int32_t quiet_nan = 0x7FC00000;

Scalar integer(int32_t value) { return tensor::integer_constant(DType::i32, value); }

Scalar binary(ScalarOp op, const Scalar& a, const Scalar& b) { return tensor::apply(op, {a, b}); }

Scalar operator&(const Scalar& a, int32_t b) { return binary(ScalarOp::bit_and, a, integer(b)); }
Scalar operator|(const Scalar& a, const Scalar& b) { return binary(ScalarOp::bit_or, a, b); }
Scalar operator<<(const Scalar& a, int b) { return binary(ScalarOp::shift_left, a, integer(b)); }
Scalar operator>>(const Scalar& a, int b) { return binary(ScalarOp::shift_right, a, integer(b)); }
Scalar is_below(const Scalar& a, int32_t b) { return binary(ScalarOp::less, a, integer(b)); }
Scalar is_equal(const Scalar& a, int32_t b) { return binary(ScalarOp::equal, a, integer(b)); }

Scalar power_of_two(int exponent) { return tensor::constant(DType::f32, std::ldexp(1, exponent)); }

/// Gives the bits of the f32 that `code` stands for.
Scalar decode_float(const FloatFormat& format, const Scalar& code) {
  const int shift = fraction_bits - format.fraction_bits;
  if (format.bias == bias) return code << shift;
  const Scalar magnitude = code & (format.sign_bit() - 1);
  const Scalar denormal =
      cast(DType::f32, magnitude) * power_of_two(1 - format.bias - format.fraction_bits);
  Scalar bits =
      select(is_below(magnitude, 1 << format.fraction_bits), bitcast(DType::i32, denormal),
             (magnitude << shift) + integer((bias - format.bias) << fraction_bits));
  if (format.specials == Specials::ieee) {
    bits = select(is_below(magnitude, format.overflow()), bits,
                  (magnitude << shift) | integer(infinity));
  } else if (format.specials != Specials::none) {
    const Scalar& tested = format.specials == Specials::last_is_nan ? magnitude : code;
    bits = select(is_equal(tested, format.not_a_number()), integer(quiet_nan), bits);
  }
  return bits | (code & format.sign_bit()) << (31 - format.exponent_bits - format.fraction_bits);
}

/// Gives the code that is nearest to the f32 with these bits.
Scalar encode_float(const FloatFormat& format, const Scalar& bits) {
  const int shift = fraction_bits - format.fraction_bits;
  const int32_t exponent_offset = (bias - format.bias) << fraction_bits;
  const Scalar magnitude = bits & magnitude_mask;
  // Adding just under half an ULP, plus the last bit that is kept, rounds to nearest with ties to
  // even.
  const Scalar nudge = integer((1 << (shift - 1)) - 1 - exponent_offset) + (bits >> shift & 1);
  Scalar code = (magnitude + nudge) >> shift;
  if (format.bias != bias) {
    // One ULP of this number equals the format's smallest denormal, so adding it does the rounding.
    const Scalar anchor = power_of_two(shift + 1 - format.bias);
    const Scalar denormal =
        bitcast(DType::i32, bitcast(DType::f32, magnitude) + anchor) - bitcast(DType::i32, anchor);
    code = select(is_below(magnitude, exponent_offset + (1 << fraction_bits)), denormal,
                  binary(ScalarOp::min, code, integer(format.overflow())));
  }
  code = select(is_below(magnitude, infinity + 1), code, integer(format.not_a_number()));
  Scalar with_sign = code | (bits >> 31 & format.sign_bit());
  if (format.specials != Specials::negative_zero) return with_sign;
  return select(is_equal(code, 0), code, with_sign);
}

/// The bits of `value` as an f32. An f64 is rounded to odd, which avoids the error of double
/// rounding.
Scalar float_bits(const Scalar& value) {
  const Scalar nearest = cast(DType::f32, value);
  Scalar bits = bitcast(DType::i32, nearest);
  if (value->type != DType::f64) return bits;
  const Scalar exact = tensor::apply(ScalarOp::abs, {value});
  const Scalar rounded = tensor::apply(ScalarOp::abs, {cast(DType::f64, nearest)});
  const Scalar truncated = bits - cast(DType::i32, binary(ScalarOp::less, exact, rounded));
  return select(binary(ScalarOp::equal, exact, rounded), bits, truncated | integer(1));
}

/// Widens a stored element of a narrow type to f32 or i32.
Scalar decode(DType type, const Scalar& stored) {
  const Scalar code = cast(DType::i32, stored);
  if (const auto format = float_format(type)) {
    return bitcast(DType::f32, decode_float(*format, code));
  }
  if (type == DType::f8e8m0) {
    // The first and the last code, 2^−127 and NaN, both set the top bit of the fraction.
    const Scalar is_end = is_below((code + integer(1)) & 0xFF, 2);
    return bitcast(DType::f32, code << fraction_bits |
                                   select(is_end, integer(quiet_nan - infinity), integer(0)));
  }
  const int unused = 32 - bit_width(type);
  if (is_signed_integer(wide_type(type))) return code << unused >> unused;
  return code & ((1 << bit_width(type)) - 1);
}

Scalar encode(DType type, const Scalar& value) {
  if (const auto format = float_format(type)) return encode_float(*format, float_bits(value));
  if (type == DType::f8e8m0) return float_bits(value) >> fraction_bits & 0xFF;
  return cast(DType::i32, value) & ((1 << bit_width(type)) - 1);
}

/// `operand` has been expanded, and had the type `from` before.
Scalar expand_cast(DType to, DType from, const Scalar& operand, bool keeps_float16) {
  const Scalar value = keeps_float16 && from == DType::f16
                           ? cast(DType::f32, bitcast(from, operand))
                       : is_narrow(from) ? decode(from, operand)
                                         : operand;
  if (keeps_float16 && to == DType::f16) {
    return bitcast(storage_type(to), cast(to, bitcast(DType::f32, float_bits(value))));
  }
  return cast(storage_type(to), is_narrow(to) ? encode(to, value) : value);
}

Scalar expand(const Scalar& value, bool keeps_float16) {
  bool has_narrow = false;
  tensor::visit(value,
                [&](const Scalar& node) { has_narrow = has_narrow || is_narrow(node->type); });
  if (!has_narrow) return value;

  std::unordered_map<const tensor::ScalarNode*, Scalar> expanded;
  tensor::visit(value, [&](const Scalar& old) {
    tensor::ScalarNode node = *old;
    node.type = storage_type(node.type);
    for (Scalar& operand : node.operands) operand = expanded.at(operand.get());
    expanded[old.get()] = node.op == ScalarOp::cast ? expand_cast(old->type, old->operands[0]->type,
                                                                  node.operands[0], keeps_float16)
                                                    : tensor::make(std::move(node));
  });
  // CSE over what the expansions built.
  return tensor::rewrite(expanded.at(value.get()), tensor::make);
}

void expand(Kernel& kernel, bool keeps_float16) {
  for (Buffer& buffer : kernel.buffers) buffer.type = storage_type(buffer.type);
  visit(kernel.body, [&](Statement& statement) {
    if (statement.stored) statement.stored = expand(statement.stored, keeps_float16);
  });
}

}  // namespace

Scalar expand_narrow(const Scalar& value) { return expand(value, false); }
void expand_narrow(Kernel& kernel) { expand(kernel, false); }
Scalar expand_narrow_but_float16(const Scalar& value) { return expand(value, true); }
void expand_narrow_but_float16(Kernel& kernel) { expand(kernel, true); }

}  // namespace anyshape::kernel
