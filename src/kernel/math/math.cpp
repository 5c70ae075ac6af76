// exp, tanh and erf sit in the hottest loops, so they have the shortest polynomials that are
// accurate enough: minimax fits of the relative error. The others use Taylor series. The logarithm
// in pow needs extra bits, which it gets from f64, or from pairs of f32 on a device that may have
// no f64. No function depends on whether multiply_add rounds once or twice.

#include "kernel/math/math.h"

#include <limits>
#include <numbers>

#include "base/error.h"
#include "kernel/math/double_math.h"
#include "kernel/math/double_sine.h"
#include "kernel/math/float_pairs.h"
#include "kernel/math/formula.h"
#include "kernel/math/sine.h"
#include "tensor/arithmetic.h"
#include "tensor/operations.h"

namespace anyshape::kernel {
namespace {

using namespace formula;

constexpr double short_ln2 = 355.0 / 512;  // Its product with an exponent is exact.
constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

struct Exponent {
  Scalar whole;  ///< x × factor, to the nearest integer.
  Scalar power;  ///< 2 to the power of `whole` + shift: 0 where that is just below the normals.
};

// Adding 1.5 × 2^fraction_bits rounds to an integer, and leaves that integer in the low bits.
Exponent nearest_exponent(const Scalar& x, double factor, int shift = 0) {
  const bool wide = x->type == DType::f64;
  const int fraction_bits = wide ? 52 : 23;
  const int bias = wide ? 1023 : 127;
  const Scalar magic =
      like(x, static_cast<double>((int64_t{3} << (fraction_bits - 1)) + bias + shift));
  const Scalar rounded = multiply_add(x, like(x, factor), magic);
  const Scalar bits = tensor::bitcast(wide ? DType::u64 : DType::u32, rounded);
  return {rounded - magic,
          tensor::bitcast(x->type, binary(ScalarOp::shift_left, bits, fraction_bits))};
}

// exp(x) = 2^(n − 1) × 2 exp(x − n ln 2). Halving the power lets n reach 128, and overflow only
// where it should; at the other end the power becomes 0, for all x below −86.99.
Scalar expand_exp(const Scalar& argument) {
  const Scalar x = clamp(argument, -87.25, 89);
  const auto [n, half_power] = nearest_exponent(x, std::numbers::log2e, -1);
  const Scalar coarse = multiply_add(n, like(x, -short_ln2), x);
  const Scalar r = multiply_add(n, like(x, short_ln2 - std::numbers::ln2), coarse);
  return polynomial(r, {2, 1.9999994, 0.99998295, 0.33335274, 0.083796196, 0.016580567}) *
         half_power;
}

// tanh(x) = e / (e + 2) for e = exp(2x) − 1, which is found without cancelling near 0. That cannot
// pass ±1, and from |x| = 10 on it rounds to exactly those.
Scalar expand_tanh(const Scalar& argument) {
  const Scalar x = clamp(argument, -10, 10);
  const auto [n, power] = nearest_exponent(x, 2 * std::numbers::log2e);
  const Scalar r = multiply_add(n, like(x, -std::numbers::ln2 / 2), x);
  const Scalar slope = polynomial(r, {2, 1.9999999, 1.3333235, 0.6666752, 0.26772985, 0.08884809});
  // Negating 1 − power keeps the sign of a zero.
  const Scalar e = multiply_add(power * r, slope, unary(ScalarOp::neg, like(x, 1) - power));
  return e / (e + like(x, 2));
}

// An odd rational function, fitted up to 3.875, beyond which it rises through 1.
Scalar expand_erf(const Scalar& argument) {
  const Scalar x = clamp(argument, -4.5, 4.5);
  const Scalar square = x * x;
  const Scalar numerator = polynomial(
      square, {1.1283792, 0.17395861, 0.05071127, 0.0031015603, 0.00027728846, 2.2712443e-06});
  const Scalar denominator =
      polynomial(square, {1, 0.4875014, 0.10743698, 0.0136286905, 0.0010154586, 3.998828e-05});
  return clamp(x * numerator / denominator, -1, 1);
}

// For a positive, finite f32. The bits of a denormal, as an integer, are 2^149 times its value.
Decomposed split_near_one(const Scalar& x) {
  Scalar bits = tensor::bitcast(DType::i32, x);
  const Scalar is_denormal = binary(ScalarOp::less, bits, 0x1p23);
  bits = tensor::select(is_denormal, tensor::bitcast(DType::i32, tensor::cast(DType::f32, bits)),
                        bits);
  const Scalar least_mantissa = tensor::bitcast(DType::i32, like(x, std::numbers::sqrt2 / 2));
  const Scalar n = binary(ScalarOp::shift_right, bits - least_mantissa, 23);
  return {tensor::cast(DType::f32, tensor::select(is_denormal, n - like(n, 149), n)),
          tensor::bitcast(DType::f32, bits - binary(ScalarOp::shift_left, n, 23))};
}

// log(1 + f) = 2 atanh(s) for s = f / (2 + f). With 2s = f − f²/2 + s f²/2 the leading term is
// exact, and the quotient's error reaches only the small ones.
Scalar expand_log(const Scalar& x) {
  const auto [n, m] = split_near_one(x);
  const Scalar f = m - like(x, 1);
  const Scalar s = f / (f + like(x, 2));
  const Scalar half_square = f * f * like(x, 0.5);
  const Scalar series = polynomial(s * s, {2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9});
  const Scalar rest = multiply_add(s, multiply_add(s * s, series, half_square),
                                   n * like(x, std::numbers::ln2 - short_ln2));
  return with_edges_of_log(x, multiply_add(n, like(x, short_ln2), f - (half_square - rest)));
}

// The logarithm of an f32, computed as an f64.
Scalar wide_log(const Scalar& x) {
  const Decomposed split = split_near_one(x);
  const Scalar m = tensor::cast(DType::f64, split.mantissa);
  const Scalar s = (m - like(m, 1)) / (m + like(m, 1));
  const Scalar series =
      s * polynomial(s * s, {2, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11, 2.0 / 13});
  return with_edges_of_log(x, multiply_add(tensor::cast(DType::f64, split.exponent),
                                           like(m, std::numbers::ln2), series));
}

// For an f64 result that will become an f32.
Scalar wide_exp(const Scalar& argument) {
  const Scalar x = clamp(argument, -128, 128);
  const auto [n, power] = nearest_exponent(x, std::numbers::log2e);
  return exp_series(multiply_add(n, like(x, -std::numbers::ln2), x), 10) * power;
}

Scalar power_in_doubles(const Scalar& magnitude, const Scalar& y) {
  return tensor::cast(DType::f32, wide_exp(tensor::cast(DType::f64, y) * wide_log(magnitude)));
}

// log2(m) = 2 atanh(s) / ln 2 for s = (m − 1) / (m + 1). The quotient is corrected by its
// remainder, so a device's own division will do.
pairs::Pair paired_log2(const Scalar& x) {
  const bool wide = x->type == DType::f64;
  const auto [n, m] = wide ? split_double_near_one(x) : split_near_one(x);
  const Scalar dividend = m - like(x, 1);
  const pairs::Pair divisor = pairs::exact_sum(like(x, 1), m);
  const Scalar reciprocal = like(x, 1) / divisor.high;
  const Scalar estimate = dividend * reciprocal;
  const pairs::Pair taken = pairs::exact_product(estimate, divisor.high);
  const Scalar remainder = (dividend - taken.high) - multiply_add(estimate, divisor.low, taken.low);
  const pairs::Pair s{estimate, remainder * reciprocal};
  std::vector<long double> series;
  for (int degree = 1; degree <= (wide ? 25 : 15); degree += 2)
    series.push_back(2 * std::numbers::log2e_v<long double> / degree);
  const pairs::Pair fraction =
      pairs::product(s, pairs::polynomial(pairs::product(s, s), series, 3));
  const pairs::Pair total = pairs::exact_sum(n, fraction.high);
  return {with_edges_of_log(x, total.high), total.low + fraction.low};
}

// 2^n is applied as two factors, so that only the last product can overflow or become denormal.
Scalar paired_exp2(const pairs::Pair& x) {
  const bool wide = x.high->type == DType::f64;
  const double limit = wide ? 1100 : 160;
  const Scalar high = clamp(x.high, -limit, limit);
  // Beyond the limit the low part may be large, or NaN.
  const Scalar low = tensor::select(binary(ScalarOp::equal, high, x.high), x.low, like(high, 0));
  const Scalar n = unary(ScalarOp::round, high);
  std::vector<long double> series{1};
  for (int degree = 1; degree <= (wide ? 14 : 8); ++degree) {
    series.push_back(series.back() * std::numbers::ln2_v<long double> / degree);
  }
  const pairs::Pair power = pairs::polynomial(pairs::exact_sum(high - n, low), series, 3);
  const Exponent half = nearest_exponent(n, 0.5);
  return (power.high + power.low) * half.power * nearest_exponent(n - half.whole, 1).power;
}

Scalar power_in_pairs(const Scalar& magnitude, const Scalar& y) {
  const pairs::Pair logarithm = paired_log2(magnitude);
  const pairs::Pair exponent = pairs::exact_product(logarithm.high, y);
  return paired_exp2({exponent.high, multiply_add(logarithm.low, y, exponent.low)});
}

Scalar is_whole(const Scalar& x) { return binary(ScalarOp::equal, unary(ScalarOp::floor, x), x); }

// `power` need be right only for a base that is not negative or 1, and an exponent that is not 0.
Scalar expand_pow(const Scalar& x, const Scalar& y, Scalar (*power)(const Scalar&, const Scalar&)) {
  if (is_two(y)) return x * x;
  const auto both = [](const Scalar& a, const Scalar& b) {
    return binary(ScalarOp::bit_and, a, b);
  };
  const Scalar magnitude = unary(ScalarOp::abs, x);
  Scalar result = power(magnitude, y);
  const Scalar is_one = binary(ScalarOp::bit_or, binary(ScalarOp::equal, magnitude, 1),
                               binary(ScalarOp::equal, y, 0));
  result = tensor::select(is_one, like(x, 1), result);

  const Scalar bits = tensor::bitcast(x->type == DType::f64 ? DType::i64 : DType::i32, x);
  const Scalar has_sign = binary(ScalarOp::less, bits, 0);
  const Scalar is_odd = both(is_whole(y), unary(ScalarOp::bit_not, is_whole(y * like(y, 0.5))));
  result = tensor::select(both(has_sign, is_odd), unary(ScalarOp::neg, result), result);

  const Scalar is_finite_negative =
      both(binary(ScalarOp::less, x, 0), binary(ScalarOp::less, magnitude, infinity));
  return tensor::select(both(is_finite_negative, unary(ScalarOp::bit_not, is_whole(y))),
                        like(x, not_a_number), result);
}

// Null for an operation that every target has.
Scalar expand(const tensor::ScalarNode& node) {
  const auto operand = [&](size_t position) {
    if (node.type != DType::f32) {
      fail(ErrorCode::unsupported, "'{}' is supported for float, but not for {}",
           tensor::describe(node.op).spelling, onnx_name(node.type));
    }
    return node.operands[position];
  };
  switch (node.op) {
    case ScalarOp::exp:
      if (node.type == DType::f64) return expand_double_exp(node.operands[0]);
      return expand_exp(operand(0));
    case ScalarOp::tanh:
      if (node.type == DType::f64) return expand_double_tanh(node.operands[0]);
      return expand_tanh(operand(0));
    case ScalarOp::erf:
      if (node.type == DType::f64) return expand_double_erf(node.operands[0]);
      return expand_erf(operand(0));
    case ScalarOp::log:
      if (node.type == DType::f64) return expand_double_log(node.operands[0]);
      return expand_log(operand(0));
    case ScalarOp::sin:
    case ScalarOp::cos:
      if (node.type == DType::f64)
        return expand_double_sine(node.operands[0], node.op == ScalarOp::cos);
      return expand_sine(operand(0), node.op == ScalarOp::cos);
    case ScalarOp::pow:
      if (node.type == DType::f64)
        return expand_pow(node.operands[0], node.operands[1], power_in_pairs);
      return expand_pow(operand(0), operand(1), power_in_doubles);
    default:
      return nullptr;
  }
}

}  // namespace

Scalar pow_without_doubles(const Scalar& x, const Scalar& y) {
  return expand_pow(x, y, power_in_pairs);
}

Scalar expand_math(const Scalar& value) {
  return expand_math(value, [](const tensor::ScalarNode&) { return true; });
}

Scalar expand_math(const Scalar& value,
                   const std::function<bool(const tensor::ScalarNode&)>& is_chosen) {
  const Scalar expanded = tensor::rewrite(value, [&](tensor::ScalarNode node) {
    const Scalar replacement = is_chosen(node) ? expand(node) : nullptr;
    return replacement ? replacement : tensor::make(std::move(node));
  });
  // CSE over what the expansions built.
  return tensor::rewrite(expanded, tensor::make);
}

void expand_math(Kernel& kernel) {
  visit(kernel.body, [](Statement& statement) {
    if (statement.stored) statement.stored = expand_math(statement.stored);
  });
}

}  // namespace anyshape::kernel
