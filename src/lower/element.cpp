#include "lower/element.h"

#include <algorithm>

#include "graph/analysis/access.h"
#include "sym/prove.h"

namespace anyshape::lower {

using tensor::Scalar;
using tensor::Shape;

namespace {

Shape local_indices(Shape indices, const Storage& storage) {
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    indices[axis] = indices[axis] - storage.origin[axis];
  }
  return indices;
}

// Whether the iterations that `predicate` excludes could take `indices` out of their bounds. Any
// index that those iterations share with the first one is safe, unless the access's own `guards`
// may keep the first from happening: the storage may then be empty.
bool could_leave(const Cursor& cursor, const Shape& indices, const Storage& storage,
                 const Predicate& predicate, const std::vector<sym::Expr>& guards = {}) {
  for (const int loop : cursor.nest().loops) {
    const schedule::Variable& variable = cursor.variable(loop);
    if (!cursor.is_predicated(loop) || !sym::depends_on(predicate.condition, variable.name))
      continue;
    const auto varies = [&](const sym::Expr& expr) { return sym::depends_on(expr, variable.name); };
    if (std::ranges::any_of(guards, varies)) return true;
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      if (varies(indices[axis]) &&
          (!sym::proves_nonnegative(indices[axis]) ||
           sym::less(indices[axis], storage.bounds[axis]) != sym::Answer::yes)) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace

Scalar element_at(const Cursor& cursor, const Scalar& element, const std::vector<Storage>& storage,
                  const std::vector<Predicate>& predicates) {
  const Scalar body = tensor::substitute(element, cursor.axes());
  return tensor::rewrite(body, [&](tensor::ScalarNode node) {
    if (node.op != tensor::ScalarOp::load) return tensor::make(std::move(node));
    const Storage& source = storage[node.source];
    const Shape indices = local_indices(node.indices, source);
    const std::vector<sym::Expr> own_guards = node.guards;
    for (const Predicate& predicate : predicates) {
      if (could_leave(cursor, indices, source, predicate, own_guards)) {
        node.guards.push_back(predicate.condition);
      }
    }
    node.source = source.buffer;
    node.indices = {place_in(source, indices, cursor)};
    return tensor::make(std::move(node));
  });
}

kernel::Statement store_at(const Cursor& cursor, const Storage& storage, Scalar value,
                           tensor::Reducer reducer, const std::vector<Predicate>& predicates) {
  Shape indices;
  for (int axis = 0; axis < cursor.op().rank(); ++axis) {
    indices.push_back(cursor.region()[axis].first + cursor.value(axis));
  }
  indices = local_indices(std::move(indices), storage);
  // Junk may go into the padding of a private buffer, but it must not be taken for a bad index.
  // So may the spare lanes of a vector into workgroup memory, which then stays one access.
  const std::vector<int>& loops = cursor.nest().loops;
  const bool is_vector =
      !loops.empty() && cursor.variable(loops.back()).kind == kernel::LoopKind::vector;
  const bool takes_junk =
      (storage.is_private || (storage.is_shared && is_vector)) && !graph::checks_indices(value);
  std::vector<sym::Expr> guards;
  for (const Predicate& predicate : predicates) {
    if (!takes_junk || !predicate.only_beyond_region ||
        could_leave(cursor, indices, storage, predicate)) {
      guards.push_back(predicate.condition);
    }
  }
  return kernel::store(storage.buffer, place_in(storage, indices, cursor), std::move(value),
                       reducer, std::move(guards));
}

}  // namespace anyshape::lower
