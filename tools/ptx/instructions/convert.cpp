// `cvt`. A float goes through a double, which holds every other type's values exactly.

#include <algorithm>
#include <cmath>

#include "ptx/instructions/families.h"
#include "ptx/instructions/lanewise.h"
#include "ptx/instructions/parts.h"

namespace anyshape::ptx {
namespace {

// Sign- or zero-extends the low bits that `type` has, to the whole of `result`.
void extend(Decoder& d, Register result, Type type, Register from) {
  const auto decode = [&]<typename T>(T) {
    if (result.is_wide()) return assign(d, result, [](T a) -> uint64_t { return a; }, {from});
    assign(d, result, [](T a) -> uint32_t { return a; }, {from});
  };
  if (type.bits != 8) return with_integer(d, type, decode);
  return type.is_signed() ? decode(int8_t{}) : decode(uint8_t{});
}

Register extended(Decoder& d, Type type, Register from) {
  const Register result = d.temporary();
  extend(d, result, type, from);
  return result;
}

int64_t lowest(Type type) { return type.is_signed() ? INT64_MIN >> (64 - type.bits) : 0; }
uint64_t highest(Type type) { return UINT64_MAX >> (64 - type.bits + (type.is_signed() ? 1 : 0)); }

void integer_to_integer(Decoder& d, Type to, Type from, Register result, Register value) {
  if (d.take("sat")) {
    const auto clamp = [](uint64_t a, bool is_signed, int64_t low, uint64_t high) -> uint64_t {
      const auto as_signed = static_cast<int64_t>(a);
      return is_signed && as_signed < 0 ? std::max(as_signed, low) : std::min(a, high);
    };
    value = computed(d, clamp,
                     {extended(d, from, value), d.constant(from.is_signed()),
                      d.constant(lowest(to)), d.constant(highest(to))});
  } else if (to.bits > from.bits) {
    if (std::cmp_equal(result.bytes, to.bytes())) return extend(d, result, from, value);
    value = extended(d, from, value);
  }
  extend(d, result, to, value);
}

void integer_to_float(Decoder& d, Type to, Type from, Register result, Register value) {
  const int rounding = d.rounding();
  if (from.bits == 8) {
    value = extended(d, from, value);
    from.bits = 32;
  }
  with_integer(d, from, [&]<typename T>(T) {
    // Through a double, a 64-bit integer would be rounded twice.
    if (to == f32) return assign(d, result, [](T a) -> float { return a; }, {value}, rounding);
    narrow(d, result, to,
           computed(d, [](T a) -> double { return a; }, {value}, rounding), rounding);
  });
}

Register rounded_to_integer(Decoder& d, std::string_view mode, Register value) {
  if (mode == "rni") return computed(d, [](double a) { return std::nearbyint(a); }, {value});
  if (mode == "rzi") return computed(d, [](double a) { return std::trunc(a); }, {value});
  if (mode == "rmi") return computed(d, [](double a) { return std::floor(a); }, {value});
  if (mode == "rpi") return computed(d, [](double a) { return std::ceil(a); }, {value});
  return value;
}

// It always saturates. NaN gives 0, but only the top bit if either type has 64 bits.
void float_to_integer(Decoder& d, Type to, Type from, Register result, Register value) {
  d.take("sat");
  value = rounded_to_integer(d, d.require_any({"rni", "rzi", "rmi", "rpi"}), value);
  const uint64_t for_nan = from.bits == 64 || to.bits == 64 ? uint64_t{1} << (to.bits - 1) : 0;
  const auto clamp = [](double a, int64_t low, uint64_t high, uint64_t nan) -> uint64_t {
    if (std::isnan(a)) return nan;
    if (a <= static_cast<double>(low)) return low;
    if (a >= static_cast<double>(high)) return high;
    return a < 0 ? static_cast<int64_t>(a) : static_cast<uint64_t>(a);
  };
  const std::array operands{value, d.constant(lowest(to)), d.constant(highest(to)),
                            d.constant(for_nan)};
  extend(d, result, to, computed(d, clamp, operands));
}

void float_to_float(Decoder& d, Type to, Register result, Register value, bool flushes) {
  const int rounding = d.rounding();
  if (to.count == 2) {  // The first operand becomes the high half.
    const std::array halves{d.temporary(), d.temporary()};
    narrow(d, halves[1], to.element(), value, rounding);
    narrow(d, halves[0], to.element(), widened(d, f32, d.source(4)), rounding);
    return pack(d, result, halves[0], halves[1]);
  }
  value = rounded_to_integer(d, d.take_any({"rni", "rzi", "rmi", "rpi"}), value);
  narrow(d, result, to, d.take("sat") ? saturated(d, value) : value, rounding);
  if (flushes && to == f32) copy(d, result, flushed(d, result), 4);
}

// To nearest, with ties away from zero.
void to_tensor_float(Decoder& d, Register result, Register value) {
  d.require("rna");
  const auto round = [](uint32_t a) {
    return (a & 0x7fffffff) > 0x7f800000 ? 0x7fffe000 : (a + 0x1000) & 0xffffe000;
  };
  assign(d, result, round, {value});
}

void convert(Decoder& d) {
  const Type to = d.type();
  const Type from = d.type();
  const Register result = d.result(to.bytes());
  Register value = d.source(from.bytes());
  if (from.is_integer()) {
    if (to.is_integer()) return integer_to_integer(d, to, from, result, value);
    return integer_to_float(d, to, from, result, value);
  }
  if (from.count != 1) d.refuse("the type is not supported");
  if (to.kind == Type::tensor_float && from == f32) return to_tensor_float(d, result, value);
  const bool flushes = d.take("ftz");
  value = widened(d, from, flushes && from == f32 ? flushed(d, value) : value);
  if (to.is_integer()) return float_to_integer(d, to, from, result, value);
  float_to_float(d, to, result, value, flushes);
}

}  // namespace

Opcodes convert_opcodes() { return {{"cvt", convert}}; }

}  // namespace anyshape::ptx
