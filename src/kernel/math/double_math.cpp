#include "kernel/math/double_math.h"

#include <limits>
#include <numbers>

#include "kernel/math/formula.h"

namespace anyshape::kernel {
namespace {

using namespace formula;

// ln 2 in two parts. The first has 32 bits, so its product with an exponent is exact.
constexpr double ln2_high = 0x1.62e42feep-1;
constexpr double ln2_low = 0x1.a39ef35793c76p-33;

Scalar power_of_two(const Scalar& exponent) {
  const Scalar biased = tensor::cast(DType::i32, exponent + like(exponent, 1023));
  return tensor::bitcast(DType::f64,
                         binary(ScalarOp::shift_left, tensor::cast(DType::i64, biased), 52));
}

}  // namespace

// 2^n is applied as two factors, so that only the last product can overflow or become denormal.
Scalar expand_double_exp(const Scalar& argument) {
  const Scalar x = clamp(argument, -746, 710);
  const Scalar n = unary(ScalarOp::round, x * like(x, std::numbers::log2e));
  const Scalar r = multiply_add(n, like(x, -ln2_low), multiply_add(n, like(x, -ln2_high), x));
  const Scalar half = unary(ScalarOp::floor, n * like(x, 0.5));
  return exp_series(r, 13) * power_of_two(half) * power_of_two(n - half);
}

Decomposed split_double_near_one(const Scalar& x) {
  const Scalar is_denormal = binary(ScalarOp::less, x, std::numeric_limits<double>::min());
  const Scalar bits =
      tensor::bitcast(DType::i64, tensor::select(is_denormal, x * like(x, 0x1p54), x));
  const Scalar least_mantissa = tensor::bitcast(DType::i64, like(x, std::numbers::sqrt2 / 2));
  const Scalar exponent = binary(ScalarOp::shift_right, bits - least_mantissa, 52);
  const Scalar m = tensor::bitcast(DType::f64, bits - binary(ScalarOp::shift_left, exponent, 52));
  const Scalar n = tensor::cast(DType::f64, tensor::cast(DType::i32, exponent)) -
                   tensor::select(is_denormal, like(x, 54), like(x, 0));
  return {n, m};
}

// log(x) = n ln 2 + 2 atanh((m − 1) / (m + 1))
Scalar expand_double_log(const Scalar& x) {
  const auto [n, m] = split_double_near_one(x);
  const Scalar s = (m - like(x, 1)) / (m + like(x, 1));
  std::vector<double> series;
  for (int degree = 1; degree <= 21; degree += 2) series.push_back(2.0 / degree);
  const Scalar rest = multiply_add(n, like(x, ln2_low), s * polynomial(s * s, series));
  return with_edges_of_log(x, multiply_add(n, like(x, ln2_high), rest));
}

// tanh(x) = e / (e + 2) for e = exp(2x) − 1, which is found without cancelling near 0.
Scalar expand_double_tanh(const Scalar& argument) {
  const Scalar x = clamp(argument, -20, 20) * like(argument, 2);
  const Scalar n = unary(ScalarOp::round, x * like(x, std::numbers::log2e));
  const Scalar r = multiply_add(n, like(x, -ln2_low), multiply_add(n, like(x, -ln2_high), x));
  std::vector<double> series{1};
  for (int term = 2; term <= 14; ++term) series.push_back(series.back() / term);
  const Scalar power = power_of_two(n);
  const Scalar e = multiply_add(power * r, polynomial(r, series), power - like(x, 1));
  return tensor::select(binary(ScalarOp::equal, x, 0), argument, e / (e + like(x, 2)));
}

// Below 2, the series erf(x) = 2/√π exp(−x²) Σ 2^n x^(2n+1) / (2n+1)!!, whose terms do not cancel.
// Above, the even part of the continued fraction for erfc. From 6 on, erf rounds to 1.
Scalar expand_double_erf(const Scalar& argument) {
  const Scalar x = clamp(argument, -6, 6);
  const Scalar square = x * x;
  const Scalar scale =
      x * expand_double_exp(unary(ScalarOp::neg, square)) * like(x, 2 * std::numbers::inv_sqrtpi);
  std::vector<double> series{1};
  for (int n = 1; n <= 31; ++n) series.push_back(series.back() * 2 / (2 * n + 1));
  constexpr int depth = 26;
  const auto denominator = [&](int n) {
    return multiply_add(square, like(x, 2), like(x, 4 * n + 1));
  };
  Scalar fraction = denominator(depth);
  for (int n = depth; n > 0; --n) {
    fraction = denominator(n - 1) - like(x, 2 * n * (2 * n - 1)) / fraction;
  }
  const Scalar limit = tensor::select(binary(ScalarOp::less, x, 0), like(x, -1), like(x, 1));
  return tensor::select(binary(ScalarOp::less, square, 4), scale * polynomial(square, series),
                        limit - scale / fraction);
}

}  // namespace anyshape::kernel
