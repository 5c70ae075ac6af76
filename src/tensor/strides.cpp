#include "tensor/strides.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/error.h"
#include "sym/estimate.h"

namespace anyshape::tensor {

AxisOrder row_major_order(int rank) {
  AxisOrder order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Shape packed_strides(const Shape& shape, const AxisOrder& order) {
  Shape strides(shape.size());
  sym::Expr stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides[*axis] = stride;
    stride *= shape[*axis];
  }
  return strides;
}

AxisOrder axis_order(const Shape& shape, const Shape& strides) {
  std::vector<double> steps;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const bool idle = shape[axis] == 1 || strides[axis] == 0;
    steps.push_back(idle ? std::numeric_limits<double>::infinity()
                         : std::abs(sym::estimate(strides[axis])));
  }
  AxisOrder order = row_major_order(static_cast<int>(shape.size()));
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return steps[a] > steps[b]; });
  return order;
}

bool same_strides(const Shape& shape, const Shape& a, const Shape& b) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1 && a[axis] != b[axis]) return false;
  }
  return true;
}

Shape strides_of(const Op& op) { return op.strides ? *op.strides : row_major_strides(op.shape); }

int innermost_axis(const Op& op) {
  const AxisOrder order = axis_order(op.shape, strides_of(op));
  return order.empty() || op.shape[order.back()] == 1 ? -1 : order.back();
}

Window window_of(const Op& view, const Shape& operand_strides) {
  const sym::Expr position = linear_index(view.map, operand_strides);
  Window window{.offset = sym::substitute(position, at_indices(Shape(view.rank(), 0)))};
  for (int axis = 0; axis < view.rank(); ++axis) {
    const auto stride = sym::stride_of(position, output_axis_name(axis));
    if (!stride) internal_error("a view's map is not affine");
    window.strides.push_back(*stride);
  }
  return window;
}

}  // namespace anyshape::tensor
