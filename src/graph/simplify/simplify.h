#pragma once

#include "tensor/function.h"

namespace anyshape::graph {

/// Constant folding of small tensors, common subexpression elimination (CSE) and dead code
/// elimination (DCE). Also composes views and index maps into the loads that read them, and turns a
/// compute that is invariant along an axis into a smaller compute and a broadcast. Regions get
/// their own copies of the constants and views that they capture.
void simplify(tensor::Function& function);

/// Only the CSE and DCE of `simplify`, which later stages may repeat.
void share_equal_ops(tensor::Function& function);

/// Whether `a` and `b` compute the same value: equal operations on operands that are, recursively,
/// the same work.
bool same_work(const tensor::Function& function, tensor::Value a, tensor::Value b);

}  // namespace anyshape::graph
