#pragma once

#include <vector>

#include "module/plan.h"

namespace anyshape::plan {

/// Records the KV cache Growths of its function in `plan` (see graph/layout/growth.h). The dispatch
/// that copies a past into its output gets zero tasks in a run where the past is already in place.
void add_growths(module::Plan& plan, std::vector<module::Growth> growths);

}  // namespace anyshape::plan
