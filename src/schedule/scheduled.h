#pragma once

// What scheduling a group gives, on any device.

#include <functional>
#include <string>
#include <vector>

#include "graph/fuse/fuse.h"
#include "schedule/condition.h"
#include "schedule/schedule.h"

namespace anyshape::schedule {

/// One of the kernels that compute a group.
struct Part {
  Schedule schedule;
  /// What its inputs and its results are, counting through the group's inputs, then the group's
  /// results, then the scratch blocks.
  std::vector<int> memories;
  Condition condition;  ///< Where it runs.
};

/// Memory through which one part hands its result to another.
struct ScratchBlock {
  sym::Expr bytes;
  Condition condition;  ///< Where it is needed.
};

/// The kernels of a group, which follow each other or serve different sizes.
struct Scheduled {
  /// No kernel yet, for `group`.
  explicit Scheduled(const tensor::Function& group);
  /// One kernel, which takes the inputs and the result of its group in their order.
  Scheduled(std::string name, Schedule schedule);

  /// Adds the kernels of `other`, to run where `condition` holds too. They compute the same group,
  /// or with `memories` a piece of it, whose inputs and result lie there.
  void add(Scheduled other, const Condition& condition);
  void add(Scheduled other, const Condition& condition, std::vector<int> memories);

  /// As reports show it. `add` takes the first that it meets.
  std::string family;
  int arguments = 0;  ///< The group's inputs and its results.
  std::vector<Part> parts;
  std::vector<ScratchBlock> scratch;
};

/// `scheduled` under another name.
Scheduled named(std::string family, Scheduled scheduled);

/// Computes `group` by its `pieces` in turn, with a scratch block for each result of those that is
/// none of the group's.
Scheduled in_sequence(
    const tensor::Function& group, std::vector<graph::Group> pieces,
    const std::function<Scheduled(tensor::Function piece, bool is_last)>& schedule_piece);

}  // namespace anyshape::schedule
