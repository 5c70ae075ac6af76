#pragma once

#include "tensor/function.h"

namespace anyshape::graph {

/// Gives strides to everything that is stored. A compute with a vector axis stores it innermost,
/// and any other keeps the axis order of its leading operand, so a layout that one operation wants
/// flows on. Each operand of a concat becomes a compute with the concat's strides, to be written in
/// place. Whatever must be row-major gets a `contiguous` copy: an output, a region's result, a
/// carried value, the destination of a write, and sizes that are read. A capture keeps its strides,
/// and so does an output that has been given room to grow (see graph/layout/growth.h).
void assign_layouts(tensor::Function& function);

/// Removes each `contiguous` whose users all accept its operand's strides. A compute accepts any;
/// the function's output accepts row-major memory of its own that is written in the run.
/// Each that stays gets its reason.
void eliminate_contiguous(tensor::Function& function);

}  // namespace anyshape::graph
