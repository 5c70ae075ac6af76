#pragma once

// Primitives that change a group's stages rather than their loops. They come before a Schedule.

#include <vector>

#include "tensor/function.h"

namespace anyshape::schedule {

/// Makes the result a private stage, and adds a copy of it as the new result.
void cache_result(tensor::Function& group);

/// Folds `axes` of a private stage into the last of them, leaving the others of length 1. A region
/// is a box, so this is what lets one be any run of the pixels of a batch of images.
void flatten_axes(tensor::Function& group, tensor::Value stage, const std::vector<int>& axes);

}  // namespace anyshape::schedule
