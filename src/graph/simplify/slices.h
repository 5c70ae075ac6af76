#pragma once

#include "tensor/function.h"

namespace anyshape::graph {

/// Slice pushdown: where all users of a compute read it at one index of an axis, it is computed
/// only there. So the end of a network that keeps one token, such as a classifier's first or a
/// decoder's last, works on that token alone. Runs after `simplify` has composed views into loads.
void push_down_slices(tensor::Function& function);

}  // namespace anyshape::graph
