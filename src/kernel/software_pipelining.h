#pragma once

#include "kernel/kernel.h"

namespace anyshape::kernel {

/// Double-buffers each serial loop whose turns begin by copying tiles from device memory into
/// workgroup memory. A turn's loads are issued one turn early, into registers, so that the
/// arithmetic of the turn before hides their latency. Comes before `place_barriers`.
void fetch_ahead(Kernel& kernel);

}  // namespace anyshape::kernel
