#pragma once

#include "tensor/scalar.h"

namespace anyshape::kernel {

/// The sine or cosine of any f64, to a few units in the last place, without branches or loads.
tensor::Scalar expand_double_sine(const tensor::Scalar& x, bool is_cosine);

}  // namespace anyshape::kernel
