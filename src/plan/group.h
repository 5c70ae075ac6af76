#pragma once

#include <vector>

#include "lower/lower.h"
#include "plan/build.h"

namespace anyshape::plan {

/// Of its elements, without any gaps between them.
sym::Expr bytes_of(const tensor::Op& op);

/// A group's recipe, with the kernel of each launch taken out and finished.
struct GroupKernels {
  lower::Recipe recipe;
  std::vector<lower::Lowered> kernels;
};
/// Several threads may call this at once.
GroupKernels generate_kernels(const tensor::Function& group, const Scheduler& scheduler);

/// The dispatches of a group, wherever it stands: they lack only their addresses and origins.
struct LoweredGroup {
  struct Launch {
    module::Dispatch dispatch;
    std::vector<lower::Operand> operands;
  };
  std::vector<Launch> launches;
  std::vector<sym::Expr> scratch_bytes;
};

/// At any size, the work that the dispatches report adds up to the group's own, and the traffic
/// through its scratch blocks.
LoweredGroup lower_group(const tensor::Function& group, GroupKernels kernels, Resources& resources);

}  // namespace anyshape::plan
