#pragma once

#include <vector>

#include "tensor/scalar.h"

/// Arithmetic of nearly twice the precision on pairs of f32 or of f64. None of it depends on
/// whether multiply_add rounds once or twice.
namespace anyshape::kernel::pairs {

/// The sum of two floats, of which `low` is at most a few units in the last place of `high`.
struct Pair {
  tensor::Scalar high;
  tensor::Scalar low;
};

Pair constant(DType type, long double value);
/// Two halves of 12 significant bits, whose products are exact. Those of an f64 have 26 and 27.
Pair halves(const tensor::Scalar& x);
/// Exact for any operands.
Pair sum_in_any_order(const tensor::Scalar& a, const tensor::Scalar& b);
/// Exact if `a` is a multiple of the last place of `b`, as when it is 0 or the larger.
Pair exact_sum(const tensor::Scalar& a, const tensor::Scalar& b);
/// `high` is the plain product, infinite or NaN too.
Pair exact_product(const tensor::Scalar& a, const tensor::Scalar& b);

/// `a.high` and `b.high` are as `exact_sum` needs them.
Pair sum(const Pair& a, const Pair& b);
Pair product(const Pair& a, const Pair& b);

/// The constant term comes first. The first `precise` terms are summed in pairs, and each must be
/// larger than all that follow together. The others are summed in floats.
Pair polynomial(const Pair& x, const std::vector<long double>& coefficients, int precise);

}  // namespace anyshape::kernel::pairs
