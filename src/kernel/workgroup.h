#pragma once

#include <map>

#include "kernel/kernel.h"

// The passes on a GPU kernel after loop generation, in the order in which they run.

namespace anyshape::kernel {

/// The smallest subgroup size of any Vulkan device.
inline constexpr int fewest_lanes = 4;

inline int most_subgroups(const Kernel& kernel) {
  return (kernel.threads + fewest_lanes - 1) / fewest_lanes;
}

inline bool subgroups_reduce(DType type) {
  return type == DType::f32 || type == DType::i32 || type == DType::u32;
}

/// Replaces each `reduce` by subgroup reductions, where its type has them, and workgroup memory.
void expand_reductions(Kernel& kernel);

/// Workgroup memory is one block of 32-bit words. An element of up to 32 bits takes one, and one of
/// 64 bits two. A buffer's space is reused once its scope has ended. Unrolling leaves the layout as
/// it is.
struct WorkgroupLayout {
  std::map<int, sym::Expr> word_offsets;  ///< By buffer, in terms of the kernel's scalars.
  sym::Expr words;
  std::map<int, sym::Expr> word_counts;
};
inline int words_of(DType type) { return size_of(type) > 4 ? 2 : 1; }
WorkgroupLayout lay_out_workgroup(const Kernel& kernel);

/// Puts a barrier between a write of workgroup memory and a later thread loop's access to that
/// storage, and between a read and a later write: also from one iteration of a loop to the next,
/// and where storage is reused. Barriers go outside thread loops, so every thread reaches them.
void place_barriers(Kernel& kernel);

/// An upper bound on the iterations that one thread runs in all serial loops together, in terms of
/// the kernel's scalars. It counts as a driver does that runs threads in lockstep under execution
/// masks: both sides of each branch, and one more iteration of each loop for its exit test.
sym::Expr most_iterations(const Kernel& kernel);

}  // namespace anyshape::kernel
