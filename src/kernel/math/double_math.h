#pragma once

#include "tensor/scalar.h"

namespace anyshape::kernel {

// For every f64, denormals included, to a few units in the last place.
tensor::Scalar expand_double_exp(const tensor::Scalar& argument);
tensor::Scalar expand_double_log(const tensor::Scalar& x);

}  // namespace anyshape::kernel
