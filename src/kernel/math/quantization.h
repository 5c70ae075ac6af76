#pragma once

#include "kernel/kernel.h"

namespace anyshape::kernel {

/// Rewrites each quantisation to bytes, byte(round(x) + zero point), as a clamp and one addition,
/// and reads the result from that sum where it is at once widened or dequantised. Every bit stays
/// the same, provided that additions round to nearest, as a CPU's do.
tensor::Scalar shorten_quantization(const tensor::Scalar& value);
void shorten_quantization(Kernel& kernel);

}  // namespace anyshape::kernel
