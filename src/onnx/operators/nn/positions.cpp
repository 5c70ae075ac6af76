#include "onnx/operators/nn/positions.h"

#include "onnx/operators/tensor/gather.h"

namespace anyshape::onnx {
namespace {

void require_countable(Node& node, const Expr& length) {
  node.facts.require(
      INT32_MAX - length,
      {"it would order {} elements, and at most 2147483647 are supported", {length}});
}

Expr read_count(Node& node, const Tensor& count) {
  return node.builder.read_sizes(count, any_size).at(0);
}

}  // namespace

Tensor sorted_positions(Node& node, const Tensor& keys, int axis, bool descending,
                        const Expr& count) {
  require_countable(node, keys.shape[axis]);
  return node.builder.sort(keys, axis, descending, count);
}

Tensor running_count(Node& node, const Tensor& mask) {
  const Tensor ones = map(node, mask, [](const Scalar& x) { return cast(DType::i64, x); });
  return node.builder.scan(ones, 0, Reducer::sum);
}

Tensor true_positions(Node& node, const Tensor& mask) {
  const Expr& length = mask.shape[0];
  const Tensor counts = running_count(node, mask);
  const Expr count = read_count(node, node.builder.compute({}, [&](const Indices&) {
    return tensor::guarded_load(counts.value, {length - 1}, {length - 1}, tensor::index_value(0));
  }));
  // The false ones all go to one spare element.
  const Tensor places = node.builder.compute(mask.shape, [&](const Indices& i) {
    return select(mask.at(i), counts.at(i) - tensor::index_value(1), tensor::index_value(count));
  });
  const Tensor room = node.builder.alloc(DType::i64, {count + 1});
  return narrow(node, scatter_along(node, room, places, iota(node, length), 0), 0, 0, count);
}

Tensor scatter_along(Node& node, const Tensor& destination, const Tensor& positions,
                     const Tensor& updates, int axis, Reducer reducer) {
  require_countable(node, updates.shape[axis]);
  return node.builder.scatter(destination, positions, updates, axis, reducer);
}

Tensor slices_at(Node& node, const Tensor& table, int axis, const Tensor& positions) {
  return node.builder.compute(with(table.shape, axis, positions.shape[0]), [&](const Indices& i) {
    return gathered(node, table, i, {axis}, {positions.at({i[axis]})});
  });
}

Tensor flatten(Node& node, const Tensor& operand) {
  return node.builder.reshape(operand, {sym::product(operand.shape)});
}

Tensor iota(Node& node, const Expr& count) {
  return node.builder.compute({count}, [](const Indices& i) { return tensor::index_value(i[0]); });
}

Scalars coordinates(Scalar position, const Shape& shape) {
  Scalars indices(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    const Scalar extent = tensor::index_value(shape[axis]);
    indices[axis] = axis == 0 ? position : tensor::apply(ScalarOp::rem, {position, extent});
    position = position / extent;
  }
  return indices;
}

Expr read_greatest(Node& node, const Shape& shape,
                   const std::function<Scalar(const Indices&)>& element) {
  const std::vector<int> axes = axis_range(0, static_cast<int>(shape.size()));
  const Tensor greatest = reduce_axes(node, shape, axes, false, Reducer::max, element);
  return read_count(node, map(node, greatest, [](const Scalar& x) {
                      return cast(DType::i64, maximum(x, number(x, 0)));
                    }));
}

}  // namespace anyshape::onnx
