#pragma once

#include <vector>

#include "module/plan.h"

namespace anyshape::plan {

/// Gives `plan` the Growths of its function, and has it copy no input that is already in place.
void add_growths(module::Plan& plan, std::vector<module::Growth> growths);

}  // namespace anyshape::plan
