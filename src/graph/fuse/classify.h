#pragma once

#include "tensor/function.h"

namespace anyshape::graph {

/// Gives a group of computes its kind, and its stages their roles (see tensor/groups.h), in place
/// of any that they had. `group` is a function of its own, as `extract_groups` gives it.
void classify_group(tensor::Function& group);

}  // namespace anyshape::graph
