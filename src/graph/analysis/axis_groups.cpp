#include "graph/analysis/axis_groups.h"

#include <algorithm>

#include "graph/analysis/access.h"

namespace anyshape::graph {

using tensor::AxisOrder;
using tensor::Shape;

namespace {

Shape pick(const Shape& values, const std::vector<int>& axes) {
  Shape picked;
  for (const int axis : axes) picked.push_back(values[axis]);
  return picked;
}

// The shortest non-empty prefixes with equal products, or else the whole of both.
std::pair<size_t, size_t> matching_prefixes(const Shape& from, const Shape& to) {
  sym::Expr left = 1;
  for (size_t i = 0; i + 1 < from.size(); ++i) {
    left *= from[i];
    sym::Expr right = 1;
    for (size_t j = 0; j + 1 < to.size(); ++j) {
      right *= to[j];
      if (left == right) return {i + 1, j + 1};
    }
  }
  return {from.size(), to.size()};
}

AxisOrder with_unit_axes_first(const Shape& shape, AxisOrder order) {
  for (int axis = static_cast<int>(shape.size()); axis-- > 0;) {
    if (shape[axis] == 1) order.insert(order.begin(), axis);
  }
  return order;
}

}  // namespace

std::vector<AxisGroup> group_axes(const Shape& from, const Shape& to) {
  std::vector<int> left = long_axes(from);
  std::vector<int> right = long_axes(to);
  std::vector<AxisGroup> groups;
  while (!left.empty() || !right.empty()) {
    const auto [i, j] = matching_prefixes(pick(from, left), pick(to, right));
    const auto left_end = left.begin() + static_cast<std::ptrdiff_t>(i);
    const auto right_end = right.begin() + static_cast<std::ptrdiff_t>(j);
    groups.push_back({{left.begin(), left_end}, {right.begin(), right_end}});
    left.erase(left.begin(), left_end);
    right.erase(right.begin(), right_end);
  }
  return groups;
}

std::vector<sym::Expr> reshape_map(const Shape& from, const Shape& to) {
  std::vector<sym::Expr> map(from.size());
  const std::vector<sym::Expr> axes = tensor::output_axes(to);
  for (const AxisGroup& group : group_axes(from, to)) {
    const sym::Expr position =
        tensor::linear_index(pick(axes, group.to), tensor::row_major_strides(pick(to, group.to)));
    const std::vector<sym::Expr> indices = tensor::delinearize(position, pick(from, group.from));
    for (size_t i = 0; i < indices.size(); ++i) map[group.from[i]] = indices[i];
  }
  return map;
}

std::optional<Shape> reshaped_strides(const Shape& from, const Shape& strides, const Shape& to) {
  if (std::count(from.begin(), from.end(), 0) > 0) return tensor::row_major_strides(to);
  Shape result(to.size(), 1);
  for (const AxisGroup& group : group_axes(from, to)) {
    for (size_t i = 1; i < group.from.size(); ++i) {
      const int inner = group.from[i];
      if (strides[group.from[i - 1]] != strides[inner] * from[inner]) return std::nullopt;
    }
    sym::Expr stride = group.from.empty() ? 1 : strides[group.from.back()];
    for (auto axis = group.to.rbegin(); axis != group.to.rend(); ++axis) {
      result[*axis] = stride;
      stride *= to[*axis];
    }
  }
  return result;
}

ReshapeOrders preferred_orders(const Shape& from, const AxisOrder& order, const Shape& to) {
  const std::vector<AxisGroup> groups = group_axes(from, to);
  AxisOrder left = order;
  std::erase_if(left, [&](int axis) { return from[axis] == 1; });
  AxisOrder right;
  for (auto next = left.begin(); next != left.end();) {
    const auto group = std::find_if(groups.begin(), groups.end(), [&](const AxisGroup& candidate) {
      return !candidate.from.empty() && left.end() - next >= std::ssize(candidate.from) &&
             std::equal(candidate.from.begin(), candidate.from.end(), next);
    });
    if (group == groups.end()) break;
    right.insert(right.end(), group->to.begin(), group->to.end());
    next += std::ssize(group->from);
  }
  if (right.size() != long_axes(to).size() || right.empty()) {
    return {tensor::row_major_order(static_cast<int>(from.size())),
            tensor::row_major_order(static_cast<int>(to.size()))};
  }
  return {with_unit_axes_first(from, left), with_unit_axes_first(to, right)};
}

Shape strides_of_copy(const Shape& from, const Shape& strides, const Shape& to) {
  return tensor::packed_strides(from,
                                preferred_orders(from, tensor::axis_order(from, strides), to).from);
}

}  // namespace anyshape::graph
