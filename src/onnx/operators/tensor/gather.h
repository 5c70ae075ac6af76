#pragma once

// Loads at indices that come from data.

#include "onnx/operators/common.h"

namespace anyshape::onnx {

/// An input of int32 or int64.
Tensor indices_input(Node& node, int position);
/// A bad index is clamped before it is reported, so any `indices` need a row to be clamped to.
void require_rows(Node& node, const Expr& rows, const Tensor& indices);
/// Requires each of `indices` to stand for an element of `table`: its own, but along `axis`.
void require_elements(Node& node, const Tensor& table, const Tensor& indices, int axis);
/// The element of `table` at `position`, with `indices` in place of its entries at `axes`. A
/// negative index counts from the end, and one outside the table fails the run.
Scalar gathered(Node& node, const Tensor& table, Indices position, const std::vector<int>& axes,
                const Scalars& indices);

}  // namespace anyshape::onnx
