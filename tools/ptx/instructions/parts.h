#pragma once

// The parts from which float arithmetic, comparisons and conversions are put together. Each emits
// instructions.

#include "ptx/decoder.h"

namespace anyshape::ptx {

/// Element `index` of a register of a float type, as a double.
Register widened(Decoder& decoder, Type type, Register from, int index = 0);

/// Rounds a double to one element of a float type.
void narrow(Decoder& decoder, Register result, Type type, Register from, int rounding);

/// For `.ftz`: a float32 whose denormals have become zeros of their sign.
Register flushed(Decoder& decoder, Register from);

/// For `.sat`: a double clamped to [0, 1], with 0 for NaN.
Register saturated(Decoder& decoder, Register from);

void copy(Decoder& decoder, Register result, Register from, int bytes);

/// Joins two 16-bit values.
void pack(Decoder& decoder, Register result, Register low, Register high);

}  // namespace anyshape::ptx
