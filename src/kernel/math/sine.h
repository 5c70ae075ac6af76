#pragma once

#include "tensor/scalar.h"

namespace anyshape::kernel {

/// The sine or cosine of any f32, within an ulp, in branch-free 32-bit arithmetic.
tensor::Scalar expand_sine(const tensor::Scalar& x, bool is_cosine);

}  // namespace anyshape::kernel
