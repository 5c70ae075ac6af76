#pragma once

#include "kernel/kernel.h"

namespace anyshape::kernel {

/// Replaces exp, log, erf, tanh, sin, cos and pow by branch-free arithmetic, so that every target
/// gives the same results, vectorises them, and needs no library.
tensor::Scalar expand_math(const tensor::Scalar& value);
/// Only the functions for which `is_chosen` holds.
tensor::Scalar expand_math(const tensor::Scalar& value,
                           const std::function<bool(const tensor::ScalarNode&)>& is_chosen);
void expand_math(Kernel& kernel);

/// pow of f32 values, for a device that may have no f64, and may divide as badly as Vulkan allows.
/// It is as accurate as the usual expansion, but for a denormal result, which is rounded twice.
tensor::Scalar pow_without_doubles(const tensor::Scalar& x, const tensor::Scalar& y);

}  // namespace anyshape::kernel
