#include "graph/fuse/inline.h"

#include <algorithm>
#include <set>

#include "graph/analysis/access.h"
#include "graph/analysis/contraction.h"
#include "graph/select/winograd.h"
#include "target/tuning/fusion.h"
#include "tensor/rewrite.h"
#include "tensor/strides.h"

namespace anyshape::graph {

using tensor::Function;
using tensor::Op;
using tensor::OpKind;
using tensor::Scalar;
using tensor::ScalarNode;
using tensor::ScalarOp;
using tensor::Value;

namespace {

Op as_compute_on_stored_values(const Function& function, Op op) {
  if (op.kind == OpKind::contiguous) {
    op.kind = OpKind::compute;
    op.body = tensor::copy_op(function, op.operands[0]).body;
  }
  if (op.kind != OpKind::compute) return op;
  op.body = tensor::rewrite(op.body, [&](ScalarNode node) {
    Scalar result = tensor::make(std::move(node));
    while (result->op == ScalarOp::load && function[result->source].kind == OpKind::view) {
      const Op& view = function[result->source];
      result = compose(*result, tensor::load(function, view.operands[0], view.map));
    }
    return result;
  });
  return op;
}

// Whether `user` would evaluate an element of the load's source more than once: under a broadcast,
// a sliding window or an index that divides.
bool repeats(const Op& user, const Scalar& load) {
  for (const int axis : long_axes(user.shape)) {
    if (!uses_axis(load, axis)) return true;
  }
  for (const int axis : long_axes(user.reduction)) {
    if (!uses_reduction_axis(load, axis)) return true;
  }
  return std::any_of(load->indices.begin(), load->indices.end(), [&](const sym::Expr& index) {
    return !is_affine(index, user) || (!is_elementwise(user) && index.terms().size() > 1);
  });
}

// A copy into panels is guarded only to fill the last one up, and costs nothing to compute into.
Scalar under_guards(const Scalar& load, const Scalar& body) {
  ScalarNode unguarded = *load;
  unguarded.guards.clear();
  Scalar result = tensor::rewrite(compose(unguarded, body), [&](ScalarNode node) {
    if (node.op == ScalarOp::load) {
      node.guards.insert(node.guards.end(), load->guards.begin(), load->guards.end());
    }
    return tensor::make(std::move(node));
  });
  for (const sym::Expr& guard : load->guards) {
    result =
        tensor::select(tensor::holds(guard), result, tensor::constant_bits(load->type, load->bits));
  }
  return result;
}

// What the load of `value` in `user` becomes, or null if `value` is better stored.
Scalar inlined_load(const Function& function, Value value, const Op& user) {
  const Op& op = function[value];
  const std::vector<Scalar> loads = loads_of(user, value);
  if (loads.size() != 1 || is_packed_contraction(user) || is_transform(user)) return nullptr;
  const Scalar& load = loads[0];
  if (!load->operands.empty() || repeats(user, load) ||
      count_nodes(op.body) + count_nodes(user.body) > tuning::most_inlined_nodes) {
    return nullptr;
  }
  // Tiles are put side by side by a kernel that goes over them in their own order.
  if (reads_transform(function, op)) {
    const auto runs = match_runs(function, user, value);
    const int channels = tensor::innermost_axis(op);
    const bool keeps_channels_last =
        user.vector_axis < 0 ||
        (channels >= 0 && plain_axis(load->indices[channels], user) == user.vector_axis);
    if (!runs || !is_permutation(*runs) || !keeps_channels_last ||
        reads_transform(function, user)) {
      return nullptr;
    }
  }
  if (load->guards.empty()) return compose(*load, op.body);
  if (user.vector_axis < 0 || checks_indices(op.body)) return nullptr;
  return under_guards(load, op.body);
}

}  // namespace

void inline_elementwise(Function& function) {
  tensor::rewrite_ops(function, [](Function& result, Op op, Value) {
    return result.add(as_compute_on_stored_values(result, std::move(op)));
  });
  tensor::remove_dead_ops(function);

  // Going backwards, the users of a value have already found their last places. So both paths of a
  // diamond are in one body by the time that its top is reached.
  const std::vector<tensor::Uses> uses = tensor::find_uses(function);
  std::vector<Value> home(function.size());
  for (Value value = function.size(); value-- > 0;) {
    home[value] = value;
    std::set<Value> users;
    for (const Value user : uses[value].users) users.insert(home[user]);
    const Op& op = function[value];
    if (!is_elementwise(op) || op.vector_axis >= 0 || uses[value].is_output || users.size() != 1) {
      continue;
    }
    Op& user = function[*users.begin()];
    const Scalar replacement = inlined_load(function, value, user);
    if (!replacement) continue;
    user.body = tensor::rewrite(user.body, [&](ScalarNode node) {
      const bool is_it = node.op == ScalarOp::load && node.source == value;
      return is_it ? replacement : tensor::make(std::move(node));
    });
    tensor::add_origins(user, op);
    tensor::find_operands(user);
    home[value] = *users.begin();
  }
  tensor::remove_dead_ops(function);
}

}  // namespace anyshape::graph
