#include "ptx/type.h"

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>
#include <map>

namespace anyshape::ptx {
namespace {

float float16_value(uint32_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t magnitude = (bits & 0x7fffU) << 13;
  if ((bits & 0x7c00U) == 0x7c00U) return std::bit_cast<float>(sign | 0x7f800000U | magnitude);
  return std::bit_cast<float>(sign | magnitude) * 0x1p112F;
}

uint64_t bits_of_16_bit_float(double value, int fraction_bits) {
  const int bias = (1 << (14 - fraction_bits)) - 1;
  const int infinity = (2 * bias + 1) << fraction_bits;
  const int sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isnan(value)) return 0x7fff;
  if (std::isinf(value)) return sign | infinity;
  const int exponent = std::max(std::ilogb(value), 1 - bias);
  const auto significand =
      static_cast<int>(std::fabs(std::nearbyint(std::ldexp(value, fraction_bits - exponent))));
  // The significand's leading 1, and any carry from the rounding, add to the exponent field.
  const int magnitude = ((exponent + bias - 1) << fraction_bits) + significand;
  if (magnitude < infinity) return sign | magnitude;
  const int mode = std::fegetround();
  const bool overflows = mode == FE_TONEAREST || mode == (sign != 0 ? FE_DOWNWARD : FE_UPWARD);
  return sign | (overflows ? infinity : infinity - 1);
}

}  // namespace

std::optional<Type> parse_type(std::string_view name) {
  constexpr Type::Kind b = Type::untyped;
  constexpr Type::Kind u = Type::unsigned_integer;
  constexpr Type::Kind s = Type::signed_integer;
  static const std::map<std::string_view, Type> types{
      {"b8", {b, 8}},
      {"b16", {b, 16}},
      {"b32", {b, 32}},
      {"b64", {b, 64}},
      {"u4", {u, 4}},
      {"u8", {u, 8}},
      {"u16", {u, 16}},
      {"u32", {u, 32}},
      {"u64", {u, 64}},
      {"s4", {s, 4}},
      {"s8", {s, 8}},
      {"s16", {s, 16}},
      {"s32", {s, 32}},
      {"s64", {s, 64}},
      {"f16", f16},
      {"f32", f32},
      {"f64", f64},
      {"bf16", bf16},
      {"f16x2", {Type::ieee, 16, 2}},
      {"bf16x2", {Type::bfloat, 16, 2}},
      {"tf32", {Type::tensor_float, 32}},
      {"pred", {Type::predicate, 1}},
  };
  const auto found = types.find(name);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

double value_of(Type type, uint64_t bits) {
  const auto word = static_cast<uint32_t>(bits);
  if (type.is_integer()) return static_cast<double>(static_cast<int64_t>(type.extend(bits)));
  if (type.kind == Type::bfloat) return std::bit_cast<float>(word << 16);
  if (type.kind == Type::tensor_float) return std::bit_cast<float>(word & 0xffffe000U);
  if (type.bits == 16) return float16_value(word);
  return type.bits == 32 ? std::bit_cast<float>(word) : std::bit_cast<double>(bits);
}

uint64_t float_bits(Type type, double value) {
  if (type.bits == 16) return bits_of_16_bit_float(value, type.kind == Type::bfloat ? 7 : 10);
  if (type.bits == 64) return std::bit_cast<uint64_t>(value);
  return std::isnan(value) ? 0x7fffffff : std::bit_cast<uint32_t>(static_cast<float>(value));
}

}  // namespace anyshape::ptx
