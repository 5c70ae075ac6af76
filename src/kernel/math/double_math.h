#pragma once

#include "tensor/scalar.h"

namespace anyshape::kernel {

// For every f64, denormals included, to a few units in the last place.
tensor::Scalar expand_double_exp(const tensor::Scalar& argument);
tensor::Scalar expand_double_log(const tensor::Scalar& x);
tensor::Scalar expand_double_tanh(const tensor::Scalar& argument);
tensor::Scalar expand_double_erf(const tensor::Scalar& argument);

/// x = 2^`exponent` × `mantissa`, which is between √½ and √2.
struct Decomposed {
  tensor::Scalar exponent;
  tensor::Scalar mantissa;
};
/// For a positive, finite f64.
Decomposed split_double_near_one(const tensor::Scalar& x);

}  // namespace anyshape::kernel
