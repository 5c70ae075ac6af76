#pragma once

#include "kernel/kernel.h"

namespace anyshape::kernel {

/// Replaces each unrolled loop by its iterations. Then drops the guards that are always true, and
/// the stores whose guards are always false.
void unroll_loops(Kernel& kernel);

}  // namespace anyshape::kernel
