#pragma once

#include "tensor/function.h"

namespace anyshape::graph {

/// Gives strides to everything that is stored. A compute with a vector axis stores it innermost,
/// and any other keeps the axis order of its leading operand, so a layout that one operation wants
/// flows on. Each operand of a concat becomes a compute with the concat's strides, to be written in
/// place. Each output gets a `contiguous` copy.
void assign_layouts(tensor::Function& function);

/// Removes each `contiguous` whose users all accept its operand's strides. Operations accept any;
/// an output accepts row-major memory of its own that is computed in the run.
void eliminate_contiguous(tensor::Function& function);

}  // namespace anyshape::graph
