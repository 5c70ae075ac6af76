#pragma once

// A skip connection reads in float32 what the next product reads in 16 bits. The kernel that
// computes such a tensor can store both.

#include <optional>

#include "tensor/function.h"

namespace anyshape::graph {

/// Runs after `fuse`. A map that only rounds a group's elementwise result to a 16-bit float, in the
/// same layout, becomes the end of that group, and the earlier result a further one.
void join_rounded_copies(tensor::Function& function);

/// Such a group as it was without that map, but not classified; nothing for any other group.
std::optional<tensor::Function> without_rounded_copy(const tensor::Function& group);

}  // namespace anyshape::graph
