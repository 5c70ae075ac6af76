#pragma once

#include <vector>

#include "plan/build.h"

namespace anyshape::plan {

/// Of its elements, without any gaps between them.
sym::Expr bytes_of(const tensor::Op& op);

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
LoweredGroup lower_group(const tensor::Function& group, const Scheduler& scheduler,
                         Resources& resources);

}  // namespace anyshape::plan
