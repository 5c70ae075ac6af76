#include "tensor/arithmetic.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

#include "base/error.h"
#include "base/narrow.h"
#include "tensor/narrow.h"

namespace anyshape::tensor {
namespace {

using Operands = std::span<const uint64_t>;

// Calls `function` with a zero of the C++ type that stands for `type`.
template <typename Function>
auto with_type(DType type, const Function& function) {
  switch (type) {
    case DType::f32:
      return function(float{});
    case DType::f64:
      return function(double{});
    case DType::boolean:
      return function(bool{});
    case DType::i8:
      return function(int8_t{});
    case DType::i16:
      return function(int16_t{});
    case DType::i32:
      return function(int32_t{});
    case DType::i64:
    case DType::string:
      return function(int64_t{});
    case DType::u8:
      return function(uint8_t{});
    case DType::u16:
      return function(uint16_t{});
    case DType::u32:
      return function(uint32_t{});
    case DType::u64:
      return function(uint64_t{});
    default:
      break;
  }
  internal_error("there is no arithmetic on {}", short_name(type));
}

template <typename T>
T from_bits(uint64_t bits) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(static_cast<uint32_t>(bits));
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<double>(bits);
  } else {
    return static_cast<T>(bits);
  }
}

template <typename T>
uint64_t to_bits(T value) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<uint32_t>(value);
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<uint64_t>(value);
  } else if constexpr (std::is_signed_v<T>) {
    return static_cast<std::make_unsigned_t<T>>(value);
  } else {
    return value;
  }
}

template <typename To, typename From>
To convert(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(value);
}

template <typename T>
T compute_float(ScalarOp op, Operands operands) {
  const T a = from_bits<T>(operands.front());
  const T b = from_bits<T>(operands.back());
  // Working in double rounds a float's result correctly, whichever C library this is.
  const auto wide = static_cast<double>(a);
  switch (op) {
    case ScalarOp::neg:
      return -a;
    case ScalarOp::abs:
      return std::abs(a);
    case ScalarOp::floor:
      return std::floor(a);
    case ScalarOp::ceil:
      return std::ceil(a);
    case ScalarOp::round:
      return std::nearbyint(a);
    case ScalarOp::sqrt:
      return std::sqrt(a);
    case ScalarOp::exp:
      return static_cast<T>(std::exp(wide));
    case ScalarOp::log:
      return static_cast<T>(std::log(wide));
    case ScalarOp::erf:
      return static_cast<T>(std::erf(wide));
    case ScalarOp::tanh:
      return static_cast<T>(std::tanh(wide));
    case ScalarOp::sin:
      return static_cast<T>(std::sin(wide));
    case ScalarOp::cos:
      return static_cast<T>(std::cos(wide));
    case ScalarOp::pow:
      return static_cast<T>(std::pow(wide, static_cast<double>(b)));
    case ScalarOp::add:
      return a + b;
    case ScalarOp::sub:
      return a - b;
    case ScalarOp::mul:
      return a * b;
    case ScalarOp::div:
      return a / b;
    case ScalarOp::min:
      return std::isnan(a) || a < b ? a : b;
    case ScalarOp::max:
      return std::isnan(a) || a > b ? a : b;
    case ScalarOp::multiply_add:
      return std::fma(a, from_bits<T>(operands[1]), b);
    default:
      internal_error("operation {} is not defined on floats", static_cast<int>(op));
  }
}

// The caller truncates the result to the type's width. `Wide` has the type's signedness.
template <typename Wide>
uint64_t compute_integer(ScalarOp op, Wide a, Wide b, int width, Operands operands) {
  const auto left = static_cast<uint64_t>(a);
  const auto right = static_cast<uint64_t>(b);
  // The least integer divided by −1 overflows.
  const bool by_minus_one = std::is_signed_v<Wide> && b == static_cast<Wide>(-1);
  switch (op) {
    case ScalarOp::neg:
      return 0 - left;
    case ScalarOp::abs:
      return a > 0 ? left : 0 - left;
    case ScalarOp::bit_not:
      return ~left;
    case ScalarOp::floor:
    case ScalarOp::ceil:
    case ScalarOp::round:
      return left;
    case ScalarOp::add:
      return left + right;
    case ScalarOp::sub:
      return left - right;
    case ScalarOp::mul:
      return left * right;
    case ScalarOp::div:
      if (b == 0) return 0;
      return by_minus_one ? 0 - left : a / b;
    case ScalarOp::rem:
      return b == 0 || by_minus_one ? 0 : a % b;
    case ScalarOp::min:
      return std::min(a, b);
    case ScalarOp::max:
      return std::max(a, b);
    case ScalarOp::bit_and:
      return left & right;
    case ScalarOp::bit_or:
      return left | right;
    case ScalarOp::bit_xor:
      return left ^ right;
    case ScalarOp::shift_left:
      return left << (right % width);
    case ScalarOp::shift_right:
      return a >> (right % width);
    case ScalarOp::multiply_add:
      return left * operands[1] + right;
    default:
      internal_error("operation {} is not defined on integers", static_cast<int>(op));
  }
}

template <typename T>
uint64_t compute(ScalarOp op, Operands operands) {
  const T a = from_bits<T>(operands.front());
  const T b = from_bits<T>(operands.back());
  if (op == ScalarOp::equal) return to_bits(a == b);
  if (op == ScalarOp::less) return to_bits(a < b);
  if (op == ScalarOp::less_equal) return to_bits(a <= b);
  if constexpr (std::is_floating_point_v<T>) {
    return to_bits(compute_float<T>(op, operands));
  } else {
    using Wide = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
    constexpr int width = std::is_same_v<T, bool> ? 1 : 8 * sizeof(T);
    return compute_integer<Wide>(op, a, b, width, operands) & (~uint64_t{0} >> (64 - width));
  }
}

template <typename To>
To convert_bits(DType type, uint64_t bits) {
  if (is_narrow(type)) {
    const double value = decode_narrow(type, bits);
    return is_real(type) ? convert<To>(value) : static_cast<To>(static_cast<int32_t>(value));
  }
  return with_type(type, [&](auto zero) { return convert<To>(from_bits<decltype(zero)>(bits)); });
}

// An integer reaches a narrow float by way of f32, and anything reaches a narrow integer by i32.
uint64_t cast_to_narrow(DType type, DType from, uint64_t bits) {
  if (!is_real(type)) return encode_narrow(type, convert_bits<int32_t>(from, bits));
  return encode_narrow(
      type, from == DType::f64 ? from_bits<double>(bits) : convert_bits<float>(from, bits));
}

}  // namespace

uint64_t compute_bits(ScalarOp op, DType result_type, DType operand_type, Operands operands) {
  switch (op) {
    case ScalarOp::cast:
      if (is_narrow(result_type)) return cast_to_narrow(result_type, operand_type, operands[0]);
      return with_type(result_type, [&](auto zero) {
        return to_bits(convert_bits<decltype(zero)>(operand_type, operands[0]));
      });
    case ScalarOp::bitcast:
      return result_type == DType::boolean ? to_bits(operands[0] != 0) : operands[0];
    case ScalarOp::select:
      return operands[operands[0] != 0 ? 1 : 2];
    default:
      return with_type(operand_type,
                       [&](auto zero) { return compute<decltype(zero)>(op, operands); });
  }
}

double to_double(DType type, uint64_t bits) { return convert_bits<double>(type, bits); }

int64_t to_integer(DType type, uint64_t bits) { return convert_bits<int64_t>(type, bits); }

}  // namespace anyshape::tensor
