#pragma once

#include "tensor/function.h"

namespace anyshape::graph {

/// Moves what is computed from constants alone into a function without inputs, and returns that.
/// Its outputs become further inputs of `function`, with the same strides, after the model's own.
/// A region captures what was prepared for it. Runs after the layout stage.
tensor::Function hoist_constants(tensor::Function& function);

}  // namespace anyshape::graph
