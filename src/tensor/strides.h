#pragma once

#include <vector>

#include "tensor/function.h"

namespace anyshape::tensor {

/// Axes from the outermost in memory to the innermost.
using AxisOrder = std::vector<int>;

AxisOrder row_major_order(int rank);
Shape packed_strides(const Shape& shape, const AxisOrder& order);
/// The order that `strides` suggest. Axes of length 1 and broadcast ones come first.
AxisOrder axis_order(const Shape& shape, const Shape& strides);
/// Whether the strides are equal on every axis whose length is not 1.
bool same_strides(const Shape& shape, const Shape& a, const Shape& b);

/// The strides that the layout stage chose, or else row-major ones.
Shape strides_of(const Op& op);
/// The innermost axis that is longer than 1, or −1.
int innermost_axis(const Op& op);

/// Where a view lies in an operand that has `operand_strides`.
struct Window {
  Shape strides;
  sym::Expr offset;
};
Window window_of(const Op& view, const Shape& operand_strides);

}  // namespace anyshape::tensor
