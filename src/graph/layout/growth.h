#pragma once

#include <vector>

#include "module/plan.h"
#include "tensor/function.h"

namespace anyshape::graph {

/// Finds each output that is an input with more appended along an axis of open length, as a
/// decoder's KV cache is, and gives both strides that leave spare room there (see module::Growth).
/// An input that is written into and given back, as a cache of fixed length is, counts as well.
/// Runs before assign_layouts, which keeps those strides.
std::vector<module::Growth> make_room_to_grow(tensor::Function& function);

}  // namespace anyshape::graph
