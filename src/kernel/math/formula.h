#pragma once

#include <limits>
#include <vector>

#include "tensor/arithmetic.h"
#include "tensor/scalar.h"

/// Shorthand for the formulas of the maths functions.
namespace anyshape::kernel::formula {

using tensor::Scalar;
using tensor::ScalarOp;

/// The constant `value`, with the type of `model`.
inline Scalar like(const Scalar& model, double value) {
  return tensor::constant(model->type, value);
}

inline bool is_two(const Scalar& x) {
  return x->op == ScalarOp::constant && tensor::to_double(x->type, x->bits) == 2;
}

inline Scalar unary(ScalarOp op, const Scalar& x) { return tensor::apply(op, {x}); }

inline Scalar binary(ScalarOp op, const Scalar& a, const Scalar& b) {
  return tensor::apply(op, {a, b});
}

inline Scalar binary(ScalarOp op, const Scalar& a, double b) { return binary(op, a, like(a, b)); }

inline Scalar multiply_add(const Scalar& a, const Scalar& b, const Scalar& c) {
  return tensor::apply(ScalarOp::multiply_add, {a, b, c});
}

inline Scalar clamp(const Scalar& x, double least, double most) {
  return binary(ScalarOp::min, binary(ScalarOp::max, x, least), most);
}

/// The constant term comes first.
inline Scalar polynomial(const Scalar& x, const std::vector<double>& coefficients) {
  Scalar sum = like(x, coefficients.back());
  for (size_t degree = coefficients.size() - 1; degree-- > 0;) {
    sum = multiply_add(sum, x, like(x, coefficients[degree]));
  }
  return sum;
}

/// The Taylor series of exp(x), up to the term of `degree`.
inline Scalar exp_series(const Scalar& x, int degree) {
  std::vector<double> series{1};
  for (int term = 1; term <= degree; ++term) series.push_back(series.back() / term);
  return polynomial(x, series);
}

/// Replaces `logarithm` by the IEEE special value where `x` is not positive and finite.
inline Scalar with_edges_of_log(const Scalar& x, const Scalar& logarithm) {
  using Limits = std::numeric_limits<double>;
  Scalar result = tensor::select(binary(ScalarOp::less, x, Limits::infinity()), logarithm,
                                 tensor::cast(logarithm->type, x));
  result = tensor::select(binary(ScalarOp::equal, x, 0), like(result, -Limits::infinity()), result);
  return tensor::select(binary(ScalarOp::less, x, 0), like(result, Limits::quiet_NaN()), result);
}

}  // namespace anyshape::kernel::formula
