#include "tensor/narrow.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/narrow.h"

namespace anyshape::tensor {
namespace {

using Specials = FloatFormat::Specials;

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();
constexpr int exponent_bias = 127;
constexpr int exponent_of_nan = 255;

double decode_magnitude(const FloatFormat& format, int32_t code) {
  if (code > format.largest()) {
    const bool is_infinite = format.specials == Specials::ieee && code == format.overflow();
    return is_infinite ? std::numeric_limits<double>::infinity() : not_a_number;
  }
  const int exponent = std::max(code >> format.fraction_bits, 1);
  const int32_t steps = code - ((exponent - 1) << format.fraction_bits);
  return std::ldexp(steps, exponent - format.bias - format.fraction_bits);
}

int32_t encode_magnitude(const FloatFormat& format, double magnitude) {
  if (std::isnan(magnitude)) return format.not_a_number();
  if (std::isinf(magnitude)) return format.overflow();
  const int exponent = magnitude == 0 ? 1 : std::max(std::ilogb(magnitude) + format.bias, 1);
  const auto steps = static_cast<int32_t>(
      std::nearbyint(std::ldexp(magnitude, format.bias + format.fraction_bits - exponent)));
  return std::min(steps + ((exponent - 1) << format.fraction_bits), format.overflow());
}

}  // namespace

double decode_narrow(DType type, uint64_t bits) {
  const int32_t codes = 1 << bit_width(type);
  const auto code = static_cast<int32_t>(bits % codes);
  if (type == DType::f8e8m0) {
    return code == exponent_of_nan ? not_a_number : std::ldexp(1, code - exponent_bias);
  }
  const bool is_negative = code >= codes / 2;
  const auto format = float_format(type);
  if (!format) return is_negative && is_signed_integer(wide_type(type)) ? code - codes : code;
  if (format->specials == Specials::negative_zero && code == format->sign_bit()) {
    return -not_a_number;
  }
  return std::copysign(decode_magnitude(*format, code % format->sign_bit()), is_negative ? -1 : 1);
}

uint64_t encode_narrow(DType type, double value) {
  if (type == DType::f8e8m0) {
    if (!std::isfinite(value)) return exponent_of_nan;
    return value == 0 ? 0 : std::clamp(std::ilogb(value) + exponent_bias, 0, exponent_of_nan - 1);
  }
  const auto format = float_format(type);
  if (!format) return static_cast<int64_t>(value) & ((1 << bit_width(type)) - 1);
  const int32_t code = encode_magnitude(*format, std::abs(value));
  const bool has_sign = code != 0 || format->specials != Specials::negative_zero;
  return std::signbit(value) && has_sign ? code | format->sign_bit() : code;
}

}  // namespace anyshape::tensor
