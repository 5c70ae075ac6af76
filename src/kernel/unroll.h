#pragma once

#include "kernel/kernel.h"

namespace anyshape::kernel {

/// Replaces each unrolled loop by its iterations, and drops the guards and stores that this
/// decides.
void unroll_loops(Kernel& kernel);

}  // namespace anyshape::kernel
