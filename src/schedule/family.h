#pragma once

#include <string>
#include <variant>

#include "schedule/schedule.h"

namespace anyshape::schedule {

struct Scheduled {
  /// The kind of group that it was taken for, as reports show it.
  std::string family;
  Schedule schedule;
};

/// One of the kernels that compute a group.
struct Part {
  /// One that is written out is as `lower::generate_loops` leaves a schedule.
  std::variant<Schedule, kernel::Kernel> kernel;
  /// What its inputs and its result are, counting through the group's inputs, then the group's
  /// result, then the scratch blocks.
  std::vector<int> memories;
  sym::Expr condition;  ///< It runs only where this is ≥ 0.
};

/// A group as several kernels, which follow each other or serve different sizes.
struct Parts {
  std::string family;
  std::vector<Part> parts;
  std::vector<sym::Expr> scratch_bytes;
};

}  // namespace anyshape::schedule
