#pragma once

#include "kernel/kernel.h"

namespace anyshape::kernel {

/// As `correct_division`, for a kernel on matrix units, where the maths functions would otherwise
/// take about as long as the products. exp stays as it is, for the device's own instruction, and
/// erf is built on that. Either is then within 3e-5 of its value, a sixteenth of the rounding of a
/// float16 operand.
tensor::Scalar estimate_math(const tensor::Scalar& value, const tensor::Scalar& is_exact);
void estimate_math(Kernel& kernel, const tensor::Scalar& is_exact);

}  // namespace anyshape::kernel
