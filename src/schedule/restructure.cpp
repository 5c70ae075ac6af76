#include "schedule/restructure.h"

#include <utility>

#include "tensor/strides.h"

namespace anyshape::schedule {

using tensor::Op;
using tensor::Shape;
using tensor::Value;

void cache_result(tensor::Function& group) {
  const Value stage = group.size() - 1;
  Op copy = tensor::copy_op(group, stage);
  copy.strides = group[stage].strides;
  group.outputs[0].value = group.add(std::move(copy));
}

void flatten_axes(tensor::Function& group, Value stage, const std::vector<int>& axes) {
  if (axes.size() < 2) return;
  Op& op = group[stage];
  const tensor::AxisOrder order = tensor::axis_order(op.shape, tensor::strides_of(op));
  Shape extents;
  for (const int axis : axes) extents.push_back(std::exchange(op.shape[axis], 1));
  op.shape[axes.back()] = sym::product(extents);
  op.strides = tensor::packed_strides(op.shape, order);

  const Shape parts =
      tensor::delinearize(tensor::output_axis(axes.back(), op.shape[axes.back()]), extents);
  sym::Substitution unfold;
  for (size_t i = 0; i < axes.size(); ++i) unfold[tensor::output_axis_name(axes[i])] = parts[i];
  op.body = tensor::substitute(op.body, unfold);
  op.needed_steps.reset();

  for (Value user = stage + 1; user < group.size(); ++user) {
    if (!group[user].body) continue;
    group[user].body = tensor::rewrite(group[user].body, [&](tensor::ScalarNode node) {
      if (node.op == tensor::ScalarOp::load && node.source == stage) {
        Shape indices;
        for (const int axis : axes) indices.push_back(std::exchange(node.indices[axis], 0));
        node.indices[axes.back()] =
            tensor::linear_index(indices, tensor::row_major_strides(extents));
      }
      return tensor::make(std::move(node));
    });
  }
}

}  // namespace anyshape::schedule
