#pragma once

#include "tensor/function.h"

namespace anyshape::graph {

/// Replaces each reshape by an alias, after a copy if its input's strides do not allow one, and
/// gives every view its strides. The copy keeps the input's axis order where the reshape allows.
/// Runs after eliminate_contiguous, because the choice depends on final layouts.
void lower_reshape(tensor::Function& function);

}  // namespace anyshape::graph
