#pragma once

#include "kernel/kernel.h"

namespace anyshape::kernel {

/// Replaces exp, log, erf, tanh, sin, cos and pow by branch-free arithmetic, so that every target
/// gives the same results, vectorises them, and needs no library.
tensor::Scalar expand_math(const tensor::Scalar& value);
void expand_math(Kernel& kernel);

}  // namespace anyshape::kernel
