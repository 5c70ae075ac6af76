#pragma once

#include "kernel/kernel.h"

namespace anyshape::lower {

/// Turns each float16 operand of matrices into a buffer with two elements in a word. Refuses stores
/// to one that are not vectors along its rows.
void pack_float16_pairs(kernel::Kernel& kernel);

}  // namespace anyshape::lower
