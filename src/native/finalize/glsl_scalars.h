#pragma once

#include <spirv/unified1/GLSL.std.450.h>

#include <vector>

#include "tensor/scalar.h"

namespace anyshape::native::finalizer {

/// One component of a componentwise function. Null if `name` is not such a function.
tensor::Scalar scalar_formula(GLSLstd450 name, const std::vector<tensor::Scalar>& operands);

/// x = `fraction` × 2^`exponent`, an i32, where the fraction's magnitude is 0 or in [½, 1).
struct Split {
  tensor::Scalar fraction;
  tensor::Scalar exponent;
};
Split split_exponent(const tensor::Scalar& x);

}  // namespace anyshape::native::finalizer
