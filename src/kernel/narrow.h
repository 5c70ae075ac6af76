#pragma once

#include "kernel/kernel.h"

namespace anyshape::kernel {

/// Gives each buffer and value of a narrow type its storage type, and replaces its casts by
/// branch-free arithmetic on i32 and f32, so that no back end knows a narrow type.
tensor::Scalar expand_narrow(const tensor::Scalar& value);
void expand_narrow(Kernel& kernel);

/// The same for a target that converts f16 itself. The only f16 values that stay are those in
/// f32(bitcast<f16>(bits)) and bitcast<u16>(f16(an f32)).
tensor::Scalar expand_narrow_but_float16(const tensor::Scalar& value);
void expand_narrow_but_float16(Kernel& kernel);

}  // namespace anyshape::kernel
