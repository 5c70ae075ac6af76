#include "kernel/math/float_pairs.h"

#include "kernel/math/formula.h"

namespace anyshape::kernel::pairs {

using formula::multiply_add;
using tensor::Scalar;
using tensor::ScalarOp;

Pair halves(const Scalar& x) {
  const Scalar mask = x->type == DType::f32 ? tensor::constant_bits(DType::u32, 0xfffff000)
                                            : tensor::constant_bits(DType::u64, ~uint64_t{0} << 27);
  const Scalar bits = formula::binary(ScalarOp::bit_and, tensor::bitcast(mask->type, x), mask);
  const Scalar high = tensor::bitcast(x->type, bits);
  return {high, x - high};
}

Pair constant(DType type, long double value) {
  const Scalar high = tensor::constant(type, static_cast<double>(value));
  return {high,
          tensor::constant(type, static_cast<double>(value - tensor::to_double(type, high->bits)))};
}

Pair exact_sum(const Scalar& a, const Scalar& b) {
  const Scalar high = a + b;
  return {high, (a - high) + b};
}

Pair sum_in_any_order(const Scalar& a, const Scalar& b) {
  const Scalar high = a + b;
  const Scalar of_b = high - a;
  return {high, (a - (high - of_b)) + (b - of_b)};
}

Pair exact_product(const Scalar& a, const Scalar& b) {
  const Pair x = halves(a);
  const Pair y = halves(b);
  const Scalar high = a * b;
  Scalar low = multiply_add(x.high, y.high, formula::unary(ScalarOp::neg, high));
  low = multiply_add(x.low, y.high, multiply_add(x.high, y.low, low));
  return {high, multiply_add(x.low, y.low, low)};
}

Pair sum(const Pair& a, const Pair& b) {
  const Pair highs = exact_sum(a.high, b.high);
  return {highs.high, highs.low + (a.low + b.low)};
}

Pair product(const Pair& a, const Pair& b) {
  const Pair highs = exact_product(a.high, b.high);
  return {highs.high, multiply_add(a.high, b.low, multiply_add(a.low, b.high, highs.low))};
}

Pair polynomial(const Pair& x, const std::vector<long double>& coefficients, int precise) {
  const Scalar rounded = x.high + x.low;
  const Scalar tail =
      rounded * formula::polynomial(rounded, {coefficients.begin() + precise, coefficients.end()});
  const Pair last = constant(rounded->type, coefficients[precise - 1]);
  Pair result = exact_sum(last.high, tail + last.low);
  for (int degree = precise - 2; degree >= 0; --degree) {
    result = sum(constant(rounded->type, coefficients[degree]), product(result, x));
  }
  return result;
}

}  // namespace anyshape::kernel::pairs
