#pragma once

// The reference meaning of casts from and to the narrow types.

#include <cstdint>

#include "base/dtype.h"

namespace anyshape::tensor {

/// Ignores the unused bits of a byte.
double decode_narrow(DType type, uint64_t bits);

/// A float rounds to nearest, with ties to even, and overflows as `FloatFormat` says; float8e8m0
/// takes the exponent of `value` as an f32. An integer takes the low bits of a whole `value`.
uint64_t encode_narrow(DType type, double value);

}  // namespace anyshape::tensor
