#pragma once

#include <vector>

#include "module/plan.h"
#include "tensor/function.h"

namespace anyshape::graph {

/// Lets a decoder's KV cache be updated in place. Finds each output that concatenates an input (the
/// past) with new data along an axis of dynamic length, and gives both tensors strides with
/// symbolic spare capacity on that axis; see module::Growth. A static KV cache, which is an input
/// that is written into and then returned, counts as well. Runs before assign_layouts, which keeps
/// those strides.
std::vector<module::Growth> reserve_kv_cache_capacity(tensor::Function& function);

}  // namespace anyshape::graph
