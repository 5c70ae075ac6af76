#pragma once

#include "kernel/kernel.h"

namespace anyshape::kernel {

/// Whether exp of f32 is left for the device's own instruction.
enum class Exp : uint8_t { expanded, kept };

/// Makes each float division and square root correctly rounded, as IEEE 754 defines them, on a
/// device that is only as accurate as Vulkan requires. The device's own result is taken wherever
/// the bool `is_exact` holds. Expands the maths functions too, since some of them divide. pow
/// stays as it is where `is_exact` holds, for the finaliser, whose targets all have f64.
tensor::Scalar correct_division(const tensor::Scalar& value, const tensor::Scalar& is_exact,
                                Exp exp = Exp::expanded);
void correct_division(Kernel& kernel, const tensor::Scalar& is_exact);

}  // namespace anyshape::kernel
