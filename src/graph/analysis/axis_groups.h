#pragma once

// How the axes of a reshape's operand and result correspond.

#include <optional>
#include <vector>

#include "tensor/function.h"
#include "tensor/strides.h"

namespace anyshape::graph {

/// Neighbouring axes of each side that hold the same elements. Axes of length 1 are in no group.
struct AxisGroup {
  std::vector<int> from;
  std::vector<int> to;
};

/// The smallest groups that can be proved for every value of the symbols.
std::vector<AxisGroup> group_axes(const tensor::Shape& from, const tensor::Shape& to);

/// The index into each axis of `from`, in terms of the output axes of `to`.
std::vector<sym::Expr> reshape_map(const tensor::Shape& from, const tensor::Shape& to);

/// The strides at which the same memory has the shape `to`, if there are any.
std::optional<tensor::Shape> reshaped_strides(const tensor::Shape& from,
                                              const tensor::Shape& strides,
                                              const tensor::Shape& to);

/// Layouts of a reshape's two sides in which it is a view.
struct ReshapeOrders {
  tensor::AxisOrder from;
  tensor::AxisOrder to;
};
/// Those that keep the groups in the order that they have in `order`, or row-major ones if it
/// interleaves them or reorders the axes within one.
ReshapeOrders preferred_orders(const tensor::Shape& from, const tensor::AxisOrder& order,
                               const tensor::Shape& to);

/// The strides of the packed copy that a reshape takes where `reshaped_strides` finds none.
tensor::Shape strides_of_copy(const tensor::Shape& from, const tensor::Shape& strides,
                              const tensor::Shape& to);

}  // namespace anyshape::graph
