#pragma once

#include "kernel/kernel.h"

namespace anyshape::kernel {

/// Multi-stage software pipelining. Each tile that the serial `loop` merely copies from device
/// memory, as an operand of matrices, gets a ring of `depth` buffers, and is fetched by
/// asynchronous copies `depth` − 1 iterations early. Says whether there was any; if so, `loop` is
/// replaced. Comes while those buffers still have float16 elements, and before `place_barriers`.
bool pipeline_copies(const Kernel& kernel, Statement& loop, int64_t depth);

}  // namespace anyshape::kernel
