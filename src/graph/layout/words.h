#pragma once

#include "tensor/function.h"

namespace anyshape::graph {

/// Replaces a compute that only packs narrow integers into words by an alias, where those integers
/// already lie in memory as the words would. So one layer's bytes are the next one's operand. Runs
/// after lower_reshape, once all strides are final.
void alias_words(tensor::Function& function);

}  // namespace anyshape::graph
