#include "graph/simplify/slices.h"

#include <algorithm>

#include "graph/analysis/access.h"
#include "sym/prove.h"
#include "tensor/rewrite.h"

namespace anyshape::graph {

using tensor::Function;
using tensor::Op;
using tensor::OpKind;
using tensor::Value;

namespace {

// The one index along `axis` at which `users` read `value`, if there is one and it always exists.
std::optional<sym::Expr> only_index(const Function& function, Value value, int axis,
                                    const std::vector<Value>& users) {
  std::vector<sym::Expr> indices;
  for (const Value user : users) {
    const Op& op = function[user];
    if (op.kind == OpKind::view) {
      indices.push_back(op.map[axis]);
    } else if (op.kind == OpKind::compute) {
      for (const tensor::Scalar& load : loads_of(op, value)) indices.push_back(load->indices[axis]);
    } else {
      return std::nullopt;
    }
  }
  if (indices.empty() || std::ranges::count(indices, indices[0]) != std::ssize(indices)) {
    return std::nullopt;
  }
  // Counted from either end, it has no symbol that is bound later than the value.
  const sym::Expr after = function[value].shape[axis] - 1 - indices[0];
  const bool is_fixed = (indices[0].is_constant() || after.is_constant()) &&
                        sym::proves_nonnegative(indices[0]) && sym::proves_nonnegative(after);
  return is_fixed ? std::optional(indices[0]) : std::nullopt;
}

void read_at_zero(Op& user, Value value, int axis) {
  if (user.kind == OpKind::view) {
    user.map[axis] = 0;
    return;
  }
  user.body = tensor::rewrite(user.body, [&](tensor::ScalarNode node) {
    if (node.op == tensor::ScalarOp::load && node.source == value) node.indices[axis] = 0;
    return tensor::make(std::move(node));
  });
  tensor::find_operands(user);
}

}  // namespace

void push_down_slices(Function& function) {
  tensor::rewrite_regions(function, push_down_slices);
  const std::vector<tensor::Uses> uses = tensor::find_uses(function);
  for (Value value = function.size(); value-- > 0;) {
    Op& op = function[value];
    // A bad index is an error wherever it lies.
    if (op.kind != OpKind::compute || uses[value].is_output || checks_indices(op.body)) continue;
    for (const int axis : long_axes(op.shape)) {
      const auto index = only_index(function, value, axis, uses[value].users);
      if (!index) continue;
      op.shape[axis] = 1;
      op.body = tensor::substitute(op.body, {{tensor::output_axis_name(axis), *index}});
      tensor::find_operands(op);
      for (const Value user : uses[value].users) read_at_zero(function[user], value, axis);
    }
  }
}

}  // namespace anyshape::graph
