#pragma once

#include <vector>

#include "tensor/scalar.h"

/// Arithmetic of about 44 bits on pairs of f32, for devices without f64. None of it depends on
/// whether multiply_add rounds once or twice.
namespace anyshape::kernel::pairs {

/// The sum of two floats, of which `low` is at most a few units in the last place of `high`.
struct Pair {
  tensor::Scalar high;
  tensor::Scalar low;
};

Pair constant(double value);
/// Exact if `a` is a multiple of the last place of `b`, as when it is 0 or the larger.
Pair exact_sum(const tensor::Scalar& a, const tensor::Scalar& b);
/// `high` is the plain product, infinite or NaN too.
Pair exact_product(const tensor::Scalar& a, const tensor::Scalar& b);

/// `a.high` and `b.high` are as `exact_sum` needs them.
Pair sum(const Pair& a, const Pair& b);
Pair product(const Pair& a, const Pair& b);

/// The constant term comes first. The first `precise` terms are summed in pairs, and each must be
/// larger than all that follow together. The others are summed in floats.
Pair polynomial(const Pair& x, const std::vector<double>& coefficients, int precise);

}  // namespace anyshape::kernel::pairs
