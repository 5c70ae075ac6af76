#pragma once

#include "tensor/function.h"

namespace anyshape::graph {

/// Folds small constants, shares equal operations, composes views and index maps into the loads
/// that read them, and computes nothing along an axis that only repeats. Regions get their own
/// copies of the constants and views that they capture.
void simplify(tensor::Function& function);

/// The part of `simplify` that later stages may repeat: shares equal operations, drops dead ones.
void share_equal_ops(tensor::Function& function);

/// Whether `a` and `b` are equal operations on operands of which the same is true.
bool same_work(const tensor::Function& function, tensor::Value a, tensor::Value b);

}  // namespace anyshape::graph
