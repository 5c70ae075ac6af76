#pragma once

#include "kernel/kernel.h"
#include "schedule/schedule.h"

namespace anyshape::lower {

/// The loop nests that `schedule` describes. Each stage is allocated and computed at its place,
/// over the region that is read there. The kernel's arguments are the group's inputs, then its
/// result; its scalars are the symbols that it leaves free.
kernel::Kernel generate_loops(const schedule::Schedule& schedule);

}  // namespace anyshape::lower
