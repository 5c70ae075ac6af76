#pragma once

// What the operator families share.

#include <functional>
#include <vector>

#include "onnx/import/node.h"
#include "onnx/operators/registry.h"

namespace anyshape::onnx {

// Axes and lists.

/// Brings an axis in [−rank, rank) into [0, rank).
int normalize_axis(int64_t axis, int rank);
/// The same for each, in the given order. None may repeat.
std::vector<int> normalize_axes(const std::vector<int64_t>& axes, int rank);
/// `first`, …, `last` − 1.
std::vector<int> axis_range(int first, int last);
bool contains(const std::vector<int>& axes, int axis);
void require_rank(const Tensor& tensor, int rank, std::string_view role);
void require_least_rank(const Tensor& tensor, int rank, std::string_view role);

Indices part(const Indices& list, int first, int last);
Indices part(const Indices& list, int first);
Indices join(Indices front, const Indices& back);
/// `list` with one entry replaced.
Indices with(Indices list, int position, const Expr& entry);

// Broadcasting.

/// Requires the two to be equal or one to be 1.
Expr broadcast_extents(Facts& facts, const Expr& a, const Expr& b);
Shape broadcast_shapes(Facts& facts, const Shape& a, const Shape& b);
/// Requires that `shape` broadcasts to `target` without changing it.
void require_broadcast_to(Facts& facts, const Shape& shape, const Shape& target);
/// Where a tensor of `shape` is read for the element `indices` of a result of `target`.
Indices broadcast_indices(const Shape& shape, const Shape& target, const Indices& indices);
Scalar broadcast_at(const Tensor& tensor, const Shape& target, const Indices& indices);
/// The element of a tensor that must have exactly one.
Scalar only_element(Node& node, const Tensor& tensor, std::string_view role);

// Whole tensors.

using Scalars = std::vector<Scalar>;
using Unary = std::function<Scalar(const Scalar&)>;
Tensor map(Node& node, const Tensor& operand, const Unary& function);
/// Broadcasts the operands against each other.
Tensor map(Node& node, const std::vector<Tensor>& operands,
           const std::function<Scalar(const Scalars&)>& function);
/// Reduces `element`, which is defined on `shape`, over `axes`. They stay, with extent 1, if
/// `keep`.
Tensor reduce_axes(Node& node, const Shape& shape, const std::vector<int>& axes, bool keep,
                   Reducer reducer, const std::function<Scalar(const Indices&)>& element);
/// The number of elements along `axes`, as a `type`.
Scalar count_along(const Shape& shape, const std::vector<int>& axes, DType type);
/// `length` elements along `axis`, from `start`.
Tensor narrow(Node& node, const Tensor& operand, int axis, const Expr& start, const Expr& length);
/// The slice at `index` along `axis`, with that axis removed.
Tensor take(Node& node, const Tensor& operand, int axis, const Expr& index);
Tensor insert_axes(Node& node, const Tensor& operand, const std::vector<int>& axes);
Tensor concatenate(Node& node, const std::vector<Tensor>& operands, int64_t axis);
/// Consecutive pieces along `axis`, whose `lengths` must add up to its extent.
std::vector<Tensor> split_lengths(Node& node, const Tensor& operand, int axis,
                                  const Shape& lengths);
Tensor integer_tensor(Node& node, Shape shape, const std::vector<Expr>& values);
/// A constant vector.
Tensor list_tensor(Node& node, const std::vector<float>& values);
Tensor list_tensor(Node& node, const std::vector<double>& values);
Tensor list_tensor(Node& node, const std::vector<int32_t>& values);
Tensor list_tensor(Node& node, const std::vector<int64_t>& values);
/// For each row of `a` and each of `b`, the sum of their squared differences.
Tensor squared_distances(Node& node, const Tensor& a, const Tensor& b);
/// Up to the last that the node has.
std::vector<Tensor> all_inputs(Node& node);
/// An input of the first one's type that must have `shape`.
Tensor shaped_input(Node& node, int position, const Shape& shape, std::string_view role);

// Elements.

/// The constant `value`, with the type of `like`.
Scalar number(const Scalar& like, double value);
Scalar unary(ScalarOp op, const Scalar& value);
Scalar minimum(const Scalar& a, const Scalar& b);
Scalar maximum(const Scalar& a, const Scalar& b);
Scalar less(const Scalar& a, const Scalar& b);
Scalar less_equal(const Scalar& a, const Scalar& b);
Scalar equal(const Scalar& a, const Scalar& b);
Scalar both(const Scalar& a, const Scalar& b);
Scalar either(const Scalar& a, const Scalar& b);
Scalar is_nan(const Scalar& value);
/// Equal, or both NaN.
Scalar same_value(const Scalar& a, const Scalar& b);
Scalar is_negative(const Scalar& value);
Scalar size_as(DType type, const Expr& size);

}  // namespace anyshape::onnx
