#pragma once

#include "kernel/kernel.h"

namespace anyshape::lower {

/// Turns each operand of matrices into a buffer with two elements in a word. Refuses stores
/// to one that are not vectors along its rows.
void pack_half_pairs(kernel::Kernel& kernel);

}  // namespace anyshape::lower
