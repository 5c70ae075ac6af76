#pragma once

#include <cstddef>
#include <functional>

namespace anyshape {

/// Runs `job` for each number below `count`, on all available processors, and reports the progress.
/// A fork waits for the jobs that are running, which may hold LLVM's locks.
void run_in_parallel(size_t count, const std::function<void(size_t)>& job);

}  // namespace anyshape
