#pragma once

#include "tensor/function.h"

namespace anyshape::graph {

/// Whether `op` is an index map, or chooses among index maps by its indices alone, as a copy that
/// reads the parts of a concat does.
bool only_moves_data(const tensor::Op& op);

/// A reshape or a view, which gets its strides only from lower_reshape.
bool only_rearranges(const tensor::Op& op);

}  // namespace anyshape::graph
