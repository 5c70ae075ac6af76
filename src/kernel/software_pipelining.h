#pragma once

#include "kernel/kernel.h"

namespace anyshape::kernel {

/// Double-buffers each serial loop whose iterations begin by copying tiles from device memory into
/// workgroup memory. An iteration's loads are issued one iteration early, into registers, so that
/// the arithmetic of the iteration before hides their latency. Comes before `place_barriers`.
void pipeline_loops(Kernel& kernel);

}  // namespace anyshape::kernel
