#pragma once

// A family schedules the groups of some kinds (see tensor/groups.h) on one sort of device.

#include <vector>

#include "schedule/scheduled.h"
#include "target/target.h"

namespace anyshape::schedule {

/// A `Configuration` is plain data: a device's choices of tiles, blocks and the like, and the
/// `condition` under which they are wanted.
template <class Configuration>
struct Family {
  /// Makes every choice. A run takes the first candidate whose condition holds, and that of the
  /// last always does.
  std::vector<Configuration> (*candidates)(const tensor::Function& group,
                                           const target::Target& target);
  /// Calls the primitives as one of those candidates says. It does not look at the condition.
  Scheduled (*apply)(tensor::Function group, const Configuration& configuration,
                     const target::Target& target);
};

/// Applies each candidate that some run may take. The Plan gives the others' kernels no tasks.
template <class Configuration>
Scheduled apply_candidates(const Family<Configuration>& family, const tensor::Function& group,
                           const target::Target& target) {
  Scheduled scheduled(group);
  Condition is_undecided;
  for (const Configuration& candidate : family.candidates(group, target)) {
    const Condition is_taken = is_undecided && candidate.condition;
    if (!is_taken.is_never()) scheduled.add(family.apply(group, candidate, target), is_taken);
    is_undecided = is_undecided && !candidate.condition;
  }
  return scheduled;
}

}  // namespace anyshape::schedule
