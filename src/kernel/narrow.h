#pragma once

#include "kernel/kernel.h"

namespace anyshape::kernel {

/// Gives each buffer and value of a narrow type its storage type, and replaces its casts by
/// branch-free arithmetic on i32 and f32, so that no back end knows a narrow type.
tensor::Scalar expand_narrow(const tensor::Scalar& value);
void expand_narrow(Kernel& kernel);

}  // namespace anyshape::kernel
