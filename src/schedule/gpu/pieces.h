#pragma once

// Takes apart a group that fusion made, where no GPU kernel takes it whole.

#include <vector>

#include "schedule/scheduled.h"

namespace anyshape::schedule::gpu {

/// The same group with plain reductions for its contractions, whose panels are inlined. It keeps
/// its kind.
tensor::Function unpacked(tensor::Function group);
/// Schedules that as the group that it has become.
Scheduled schedule_unpacked(tensor::Function group, const target::Target& target);

/// What becomes of the stages between a group's contractions.
enum class Between { apart, together, with_last_contraction };

/// Smaller groups, with their own kinds and roles, in the order that they run. Each reduction stays
/// with its epilogue and panels.
std::vector<graph::Group> cut(tensor::Function group, Between between);
/// Schedules each of those by its own family.
Scheduled schedule_cut(const tensor::Function& group, Between between,
                       const target::Target& target);

}  // namespace anyshape::schedule::gpu
