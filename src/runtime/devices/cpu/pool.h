#pragma once

#include "runtime/devices/cpu/job.h"

namespace anyshape::runtime::cpu {

inline constexpr int most_threads = 1024;

/// Runs the loops in order on the calling thread and up to `job.threads` − 1 workers of the
/// process's one pool. If another job has the pool, the calling thread does everything.
void run(Job& job);

}  // namespace anyshape::runtime::cpu
