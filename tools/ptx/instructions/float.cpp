// Float arithmetic. A 16-bit float is computed as a double and rounded. An `.approx` or `.full`
// instruction gives the host's result, which is closer than a GPU's.

#include <cmath>

#include "ptx/instructions/families.h"
#include "ptx/instructions/lanewise.h"
#include "ptx/instructions/parts.h"

namespace anyshape::ptx {
namespace {

struct Operation {
  size_t arity;
  Compute on_float32;
  Compute on_float64;
};

void on_16_bits(Decoder& d, Type type, const Operation& operation, Register result,
                const std::vector<Register>& operands, int rounding) {
  const bool saturates = d.take("sat");
  const std::array elements{type.count == 1 ? result : d.temporary(), d.temporary()};
  for (int index = 0; index < type.count; ++index) {
    std::vector<Register> wide = operands;
    for (Register& operand : wide) operand = widened(d, type, operand, index);
    const Register value = d.temporary();
    d.emit_compute(operation.on_float64, value, wide, rounding);
    narrow(d, elements[index], type.element(), saturates ? saturated(d, value) : value, rounding);
  }
  if (type.count == 2) pack(d, result, elements[0], elements[1]);
}

void decode(Decoder& d, const Operation& operation) {
  const Type type = d.type();
  const int rounding = d.rounding();
  const Register result{d.result(type.bytes()).row, static_cast<uint32_t>(type.bytes())};
  std::vector<Register> operands(operation.arity);
  for (Register& operand : operands) operand = d.source(type.bytes());
  if (type == f64) return d.emit_compute(operation.on_float64, result, operands, rounding);
  if (type != f32) return on_16_bits(d, type, operation, result, operands, rounding);

  const bool flushes = d.take("ftz");
  for (Register& operand : operands) operand = flushes ? flushed(d, operand) : operand;
  d.emit_compute(operation.on_float32, result, operands, rounding);
  if (flushes) copy(d, result, flushed(d, result), 4);
  if (d.take("sat")) narrow(d, result, f32, saturated(d, widened(d, f32, result)), rounding);
}

template <size_t, typename T>
using Each = T;

template <typename T, typename Generic, size_t... I>
Compute instance(std::index_sequence<I...>) {
  const auto typed = [](Each<I, T>... operands) -> T { return Generic()(operands...); };
  return Lanewise<std::remove_const_t<decltype(typed)>>::compute;
}

template <size_t arity, typename Generic>
void arithmetic(Decoder& d, Generic /*lambda*/) {
  constexpr auto indices = std::make_index_sequence<arity>();
  decode(d, {arity, instance<float, Generic>(indices), instance<double, Generic>(indices)});
}

template <typename Generic>
void function(Decoder& d, Generic lambda) {
  d.take("approx");
  arithmetic<1>(d, lambda);
}

void multiply_add(Decoder& d) {
  arithmetic<3>(d, [](auto a, auto b, auto c) { return std::fma(a, b, c); });
}

void divide(Decoder& d) {
  d.take_any({"approx", "full"});
  arithmetic<2>(d, std::divides());
}

// −0 is less than +0.
template <bool is_maximum, typename T>
T choose(T a, T b) {
  return (a < b || (a == b && std::signbit(a))) == is_maximum ? b : a;
}

// NaN loses to a number, unless the instruction has `.NaN`.
template <bool is_maximum>
void extremum(Decoder& d) {
  if (d.take("NaN")) {
    arithmetic<2>(d, [](auto a, auto b) {
      return std::isunordered(a, b) ? a + b : choose<is_maximum>(a, b);
    });
  } else {
    arithmetic<2>(d, [](auto a, auto b) {
      return std::isnan(a) ? b : std::isnan(b) ? a : choose<is_maximum>(a, b);
    });
  }
}

// The first operand gives the sign.
void copy_sign(Decoder& d) {
  const auto decode = [&]<typename T>(T) {
    constexpr T sign = T{1} << (8 * sizeof(T) - 1);
    lanewise(d, [](T a, T b) { return (a & sign) | (b & ~sign); });
  };
  return d.require_any({"f32", "f64"}) == "f32" ? decode(uint32_t{}) : decode(uint64_t{});
}

}  // namespace

Opcodes float_opcodes() {
  return {
      {"add", [](Decoder& d) { arithmetic<2>(d, std::plus()); }},
      {"sub", [](Decoder& d) { arithmetic<2>(d, std::minus()); }},
      {"mul", [](Decoder& d) { arithmetic<2>(d, std::multiplies()); }},
      {"fma", multiply_add},
      {"mad", multiply_add},
      {"div", divide},
      {"neg", [](Decoder& d) { arithmetic<1>(d, std::negate()); }},
      {"abs", [](Decoder& d) { arithmetic<1>(d, [](auto a) { return std::fabs(a); }); }},
      {"min", extremum<false>},
      {"max", extremum<true>},
      {"copysign", copy_sign},
      {"rcp", [](Decoder& d) { function(d, [](auto a) { return 1 / a; }); }},
      {"sqrt", [](Decoder& d) { function(d, [](auto a) { return std::sqrt(a); }); }},
      {"rsqrt", [](Decoder& d) { function(d, [](auto a) { return 1 / std::sqrt(a); }); }},
      {"ex2", [](Decoder& d) { function(d, [](auto a) { return std::exp2(a); }); }},
      {"lg2", [](Decoder& d) { function(d, [](auto a) { return std::log2(a); }); }},
      {"sin", [](Decoder& d) { function(d, [](auto a) { return std::sin(a); }); }},
      {"cos", [](Decoder& d) { function(d, [](auto a) { return std::cos(a); }); }},
      {"tanh", [](Decoder& d) { function(d, [](auto a) { return std::tanh(a); }); }},
  };
}

}  // namespace anyshape::ptx
