#include "schedule/gpu/query_block.h"

#include <cmath>

#include "tensor/strides.h"

namespace anyshape::schedule::gpu {

using sym::Expr;
using tensor::Scalar;
using tensor::ScalarOp;
using tensor::Shape;

namespace {

Shape grid_of(const Attention& attention, int64_t size) {
  Shape grid = attention.group[attention.product].shape;
  grid[attention.query_axis] = sym::ceil_div(grid[attention.query_axis], size);
  grid[attention.value_axis] = 1;
  return grid;
}

}  // namespace

std::vector<kernel::Buffer> QueryBlock::arguments(const Attention& attention) {
  const tensor::Function& group = attention.group;
  std::vector<kernel::Buffer> buffers;
  for (const tensor::Value input : group.inputs()) {
    buffers.push_back({"t" + std::to_string(input), group[input].type, MemorySpace::device});
  }
  buffers.push_back({"out", group.ops.back().type, MemorySpace::device});
  return buffers;
}

Expr QueryBlock::count(const Attention& attention, int64_t size) {
  return sym::product(grid_of(attention, size));
}

QueryBlock::QueryBlock(const Attention& attention, int64_t size, const Expr& number)
    : attention_(attention),
      size_(size),
      queries_(attention.group[attention.product].shape[attention.query_axis]),
      keys_(attention.group[attention.product].reduction[0]),
      origin_(tensor::delinearize(number, grid_of(attention, size))) {
  origin_[attention.query_axis] *= size;
}

Expr QueryBlock::queries_left() const { return queries_ - origin_[attention_.query_axis]; }

Expr QueryBlock::needed_keys() const {
  return sym::substitute(attention_.needed_keys, place(size_ - 1, 0));
}

Scalar QueryBlock::query(const Expr& query, const Expr& feature) const {
  return lowered(attention_.query, place(query, 0, feature));
}

Scalar QueryBlock::key(const Expr& key, const Expr& feature) const {
  return lowered(attention_.key, place(0, key, feature));
}

Scalar QueryBlock::score(const Expr& query, const Expr& key, const Scalar& product) const {
  return if_key_exists(key, lowered(attention_.score, place(query, key), product), -INFINITY);
}

Scalar QueryBlock::value(const Expr& key, const Expr& column) const {
  return if_key_exists(key, lowered(attention_.value, place(0, key, column)), 0);
}

kernel::Statement QueryBlock::store(const Expr& query, const Expr& column, const Scalar& sum,
                                    const Scalar& total) const {
  const Scalar one = tensor::constant(DType::f32, 1);
  Scalar mean =
      sum / (attention_.zeroes_masked_rows ? tensor::apply(ScalarOp::max, {total, one}) : total);
  if (attention_.drops_nan) {
    const Scalar zero = tensor::constant(DType::f32, 0);
    mean = tensor::select(tensor::apply(ScalarOp::less, {zero, total}), mean, zero);
  }
  const Shape indices = indices_at(query, column);
  const tensor::Op& result = attention_.group.ops.back();
  Shape own(result.rank());
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    const std::vector<int>& run = attention_.runs[axis];
    Shape extents;
    for (const int part : run) extents.push_back(result.shape[part]);
    const Shape parts = tensor::delinearize(indices[axis], extents);
    for (size_t i = 0; i < run.size(); ++i) own[run[i]] = parts[i];
  }
  return kernel::store(static_cast<int>(attention_.group.inputs().size()),
                       tensor::linear_index(own, tensor::strides_of(result)),
                       lowered(result.body, tensor::at_indices(own), if_key_exists(0, mean, 0)));
}

Shape QueryBlock::indices_at(const Expr& query, const Expr& column) const {
  Shape indices = origin_;
  indices[attention_.query_axis] += query;
  indices[attention_.value_axis] = column;
  return indices;
}

// `inner` is a feature, or a column of the values.
sym::Substitution QueryBlock::place(const Expr& query, const Expr& key, const Expr& inner) const {
  Shape indices = indices_at(query, inner);
  Expr& row = indices[attention_.query_axis];
  if (!sym::exact_div(queries_, size_)) row = sym::min(row, sym::max(queries_ - 1, 0));
  sym::Substitution values = tensor::at_indices(indices);
  values[tensor::reduction_axis_name(0)] = sym::min(key, sym::max(keys_ - 1, 0));
  values[attention_.feature.name()] = inner;
  return values;
}

Scalar QueryBlock::if_key_exists(const Expr& key, const Scalar& value, double otherwise) const {
  return tensor::select(tensor::holds(keys_ - 1 - key), value,
                        tensor::constant(DType::f32, otherwise));
}

// `value` in the kernel's terms, with `stage` for the one stage that it may load.
Scalar QueryBlock::lowered(const Scalar& value, const sym::Substitution& where,
                           const Scalar& stage) const {
  return tensor::rewrite(tensor::substitute(value, where), [&](tensor::ScalarNode node) {
    if (node.op == ScalarOp::load) {
      const tensor::Op& source = attention_.group[node.source];
      if (source.body) return stage;
      node.indices = {tensor::linear_index(node.indices, tensor::strides_of(source))};
    }
    return tensor::make(std::move(node));
  });
}

}  // namespace anyshape::schedule::gpu
