#pragma once

// How the threads of a workgroup share a stage's loops.

#include <span>

#include "lower/tails.h"

namespace anyshape::lower {

/// Thread loops as the digits of a thread's number, the last counting fastest.
struct ThreadGrid {
  std::vector<int64_t> capacities;
  std::vector<int64_t> strides;
  int64_t count = 1;
};
ThreadGrid thread_grid(const Cursor& cursor, std::span<const int> loops);

/// Opens `loops` around `inside`. Those bound to threads become one thread loop, which runs its
/// full length; a branch sends each idle thread away as soon as it is known to be one.
kernel::Block open_loops(const Cursor& cursor, std::span<const int> loops, const Inside& inside);

/// Leaves to one thread each store to shared memory that is outside the thread loops, and gives the
/// kernel as many threads as its longest thread loop has.
void settle_threads(kernel::Kernel& kernel);

}  // namespace anyshape::lower
