#pragma once

#include "tensor/function.h"

namespace anyshape::graph {

/// Layout assignment: gives strides to every tensor that is stored. A compute with a vector axis
/// stores that axis innermost. Any other keeps the axis order of its leading operand, so layouts
/// propagate from producers to consumers. Each operand of a concat becomes a compute with the
/// concat's strides, to be written in place. Whatever must be row-major gets a `contiguous` copy:
/// an output, a region's result, a loop-carried value, the destination of a write, and the operand
/// of a `read_dim`. A region's capture keeps its strides, and so does a KV cache output (see
/// graph/layout/growth.h).
void assign_layouts(tensor::Function& function);

/// Copy elimination: removes each `contiguous` whose users all accept its operand's strides. A
/// compute accepts any strides. An output of the function needs a whole row-major buffer that the
/// run writes and that nothing else claims. Each copy that stays gets a `copy_reason`.
void eliminate_contiguous(tensor::Function& function);

}  // namespace anyshape::graph
