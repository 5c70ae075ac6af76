#pragma once

// Tensors of positions along an axis: making them by a sort or from a mask, and using them.

#include "onnx/operators/common.h"

namespace anyshape::onnx {

/// The first `count` positions of the stable order along `axis`.
Tensor sorted_positions(Node& node, const Tensor& keys, int axis, bool descending,
                        const Expr& count);
/// For each element of a bool tensor of rank 1, how many are true up to and including it.
Tensor running_count(Node& node, const Tensor& mask);
/// Where a bool tensor of rank 1 is true. Their number is a size from data.
Tensor true_positions(Node& node, const Tensor& mask);

/// `Builder::scatter`, within the length that it takes.
Tensor scatter_along(Node& node, const Tensor& destination, const Tensor& positions,
                     const Tensor& updates, int axis, Reducer reducer = Reducer::none);
/// The slices of `table` at `positions`, which have rank 1.
Tensor slices_at(Node& node, const Tensor& table, int axis, const Tensor& positions);

Tensor flatten(Node& node, const Tensor& operand);
/// 0, 1, …, `count` − 1.
Tensor iota(Node& node, const Expr& count);
/// The indices of the element of `shape` at a row-major position, which is an i64.
Scalars coordinates(Scalar position, const Shape& shape);
/// The greatest element of an integer tensor, or 0 if that is more, as a size.
Expr read_greatest(Node& node, const Shape& shape,
                   const std::function<Scalar(const Indices&)>& element);

}  // namespace anyshape::onnx
