#pragma once

#include "kernel/kernel.h"

namespace anyshape::kernel {

/// Gives the serial `loop`, which has an iteration, with its last one peeled off if that frees the
/// others of a test, as of the padding in a last block. A loop that is always short stays as it is.
Block peel_last_iteration(Statement loop);

}  // namespace anyshape::kernel
