#include "onnx/operators/tensor/permute.h"

namespace anyshape::onnx {

Tensor permute(Node& node, const Tensor& operand, const std::vector<int>& order) {
  Shape shape;
  for (const int axis : order) shape.push_back(operand.shape[axis]);
  return node.builder.view(operand, shape, [&](const Indices& i) {
    Indices indices(i.size());
    for (size_t axis = 0; axis < i.size(); ++axis) indices[order[axis]] = i[axis];
    return indices;
  });
}

Tensor move_axis(Node& node, const Tensor& operand, int from, int to) {
  std::vector<int> order = axis_range(0, operand.rank());
  std::erase(order, from);
  order.insert(order.begin() + to, from);
  return permute(node, operand, order);
}

Tensor flip(Node& node, const Tensor& operand, int axis) {
  return node.builder.view(operand, operand.shape, [&](const Indices& i) {
    return with(i, axis, operand.shape[axis] - 1 - i[axis]);
  });
}

}  // namespace anyshape::onnx
