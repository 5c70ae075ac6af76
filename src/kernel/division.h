#pragma once

#include "kernel/kernel.h"

namespace anyshape::kernel {

/// Makes each float division and square root correctly rounded, as IEEE 754 defines them, on a
/// device that is only as accurate as Vulkan requires. The device's own result is taken wherever
/// the bool `is_exact` holds. Expands the maths functions too, since some of them divide. pow
/// stays as it is where `is_exact` holds, for the finaliser, whose targets all have f64.
tensor::Scalar correct_division(const tensor::Scalar& value, const tensor::Scalar& is_exact);
void correct_division(Kernel& kernel, const tensor::Scalar& is_exact);

}  // namespace anyshape::kernel
