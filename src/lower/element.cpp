#include "lower/element.h"

#include <algorithm>

#include "graph/access.h"
#include "sym/prove.h"
#include "tensor/strides.h"

namespace anyshape::lower {

using tensor::Scalar;
using tensor::Shape;

namespace {

constexpr int64_t cache_line_bytes = 64;
// Rows this far apart, or a multiple of it, compete for a few sets of the first cache.
constexpr int64_t critical_stride_bytes = 1024;

sym::Expr padded_row(const sym::Expr& capacity, DType type) {
  const int64_t line = cache_line_bytes / size_of(type);
  if (capacity.range().max <= line) return capacity;
  const sym::Expr row = sym::round_up(capacity, line);
  const bool is_critical =
      row.is_constant() && row.offset() * size_of(type) % critical_stride_bytes == 0;
  return is_critical ? row + line : row;
}

Shape local_indices(Shape indices, const Storage& storage) {
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    indices[axis] = indices[axis] - storage.origin[axis];
  }
  return indices;
}

// Whether the turns that `predicate` excludes could take `indices` out of their bounds. Any index
// that those turns share with the first one is safe.
bool could_leave(const Cursor& cursor, const Shape& indices, const Storage& storage,
                 const Predicate& predicate) {
  for (const int loop : cursor.nest().loops) {
    const schedule::Variable& variable = cursor.variable(loop);
    if (!variable.is_static() || !sym::depends_on(predicate.condition, variable.name)) continue;
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      if (sym::depends_on(indices[axis], variable.name) &&
          (!sym::proves_nonnegative(indices[axis]) ||
           sym::less(indices[axis], storage.bounds[axis]) != sym::Answer::yes)) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace

std::pair<Storage, sym::Expr> private_storage(const Cursor& cursor, int buffer) {
  const tensor::Op& op = cursor.op();
  Storage storage{.buffer = buffer, .is_private = true};
  for (const Span& span : cursor.box()) {
    storage.origin.push_back(span.first);
    storage.bounds.push_back(span.capacity);
  }
  const int innermost = tensor::innermost_axis(op);
  if (cursor.nest().has_padded_rows && innermost >= 0) {
    storage.bounds[innermost] = padded_row(storage.bounds[innermost], op.type);
  }
  storage.strides =
      tensor::packed_strides(storage.bounds, tensor::axis_order(op.shape, tensor::strides_of(op)));
  const sym::Expr elements = sym::product(storage.bounds);
  return {std::move(storage), elements};
}

Scalar element_at(const Cursor& cursor, const std::vector<Storage>& storage,
                  const std::vector<Predicate>& predicates) {
  const Scalar body = tensor::substitute(cursor.op().body, cursor.axes());
  return tensor::rewrite(body, [&](tensor::ScalarNode node) {
    if (node.op != tensor::ScalarOp::load) return tensor::make(std::move(node));
    const Storage& source = storage[node.source];
    const Shape indices = local_indices(node.indices, source);
    for (const Predicate& predicate : predicates) {
      if (could_leave(cursor, indices, source, predicate)) {
        node.guards.push_back(predicate.condition);
      }
    }
    node.source = source.buffer;
    node.indices = {tensor::linear_index(indices, source.strides)};
    return tensor::make(std::move(node));
  });
}

kernel::Statement store_at(const Cursor& cursor, const Storage& storage, Scalar value,
                           tensor::Reducer reducer, const std::vector<Predicate>& predicates) {
  Shape indices;
  for (int axis = 0; axis < cursor.op().rank(); ++axis) {
    indices.push_back(cursor.box()[axis].first + cursor.value(axis));
  }
  indices = local_indices(std::move(indices), storage);
  // Junk may go into the padding of a private buffer, but it must not be taken for a bad index.
  const bool takes_junk = storage.is_private && !graph::checks_indices(value);
  std::vector<sym::Expr> guards;
  for (const Predicate& predicate : predicates) {
    if (!takes_junk || !predicate.only_beyond_box ||
        could_leave(cursor, indices, storage, predicate)) {
      guards.push_back(predicate.condition);
    }
  }
  return kernel::store(storage.buffer, tensor::linear_index(indices, storage.strides),
                       std::move(value), reducer, std::move(guards));
}

}  // namespace anyshape::lower
