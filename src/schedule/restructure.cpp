#include "schedule/restructure.h"

#include <algorithm>
#include <utility>

#include "graph/analysis/access.h"
#include "graph/fuse/classify.h"
#include "tensor/groups.h"
#include "tensor/rewrite.h"
#include "tensor/strides.h"

namespace anyshape::schedule {

using tensor::Op;
using tensor::Role;
using tensor::Shape;
using tensor::Value;

namespace {

void insert_stage(tensor::Function& group, Value position, Op stage) {
  for (Value user = position; user < group.size(); ++user) {
    group[user] = tensor::with_operands(std::move(group[user]),
                                        [&](Value old) { return old < position ? old : old + 1; });
  }
  tensor::find_operands(stage);
  group.ops.insert(group.ops.begin() + position, std::move(stage));
  ++group.outputs[0].value;
}

// The body of `stage` at the row-major position `k` in its reduction axes.
tensor::Scalar body_at(const Op& stage, const sym::Expr& k) {
  sym::Substitution at;
  int axis = 0;
  for (const sym::Expr& index : tensor::delinearize(k, stage.reduction)) {
    at[tensor::reduction_axis_name(axis++)] = index;
  }
  return tensor::substitute(stage.body, at);
}

// The body of the reduction `stage` where `guard` ≥ 0. Elsewhere it reads nothing, and gives the
// reducer's identity.
tensor::Scalar term_or_identity(const Op& stage, const sym::Expr& guard) {
  const tensor::Scalar identity = tensor::identity(stage.reducer, stage.type);
  if (stage.body->op == tensor::ScalarOp::load && stage.body->guards.empty() &&
      stage.body->operands.empty()) {
    tensor::ScalarNode load = *stage.body;
    load.guards = {guard};
    load.bits = identity->bits;
    return tensor::make(std::move(load));
  }
  const tensor::Scalar term = tensor::rewrite(stage.body, [&](tensor::ScalarNode node) {
    if (node.op == tensor::ScalarOp::load) node.guards.push_back(guard);
    return tensor::make(std::move(node));
  });
  return tensor::select(tensor::holds(guard), term, identity);
}

// Adds `partial`, with one more axis, and has `stage` reduce over that.
void insert_pieces(tensor::Function& group, Value stage, Op partial, const sym::Expr& pieces,
                   bool pieces_innermost) {
  tensor::AxisOrder order = tensor::axis_order(partial.shape, tensor::strides_of(partial));
  order.insert(pieces_innermost ? order.end() : order.begin(), partial.rank());
  partial.shape.push_back(pieces);
  partial.strides = tensor::packed_strides(partial.shape, order);
  partial.reduction_bound.reset();
  partial.group_kind = tensor::GroupKind::none;
  partial.role = Role::partial;
  insert_stage(group, stage, std::move(partial));

  Op& total = group[stage + 1];
  Shape indices = tensor::output_axes(total.shape);
  indices.push_back(tensor::reduction_axis(0, pieces));
  total.body = tensor::load(group, stage, std::move(indices));
  total.reduction = {pieces};
  total.reduction_bound.reset();
  total.role = Role::reduction;
  tensor::find_operands(total);
}

}  // namespace

void cache_result(tensor::Function& group) {
  const Value stage = group.size() - 1;
  Op copy = tensor::copy_op(group, stage);
  copy.strides = group[stage].strides;
  copy.group_kind = std::exchange(group[stage].group_kind, tensor::GroupKind::none);
  if (group[stage].role != Role::none) copy.role = Role::epilogue;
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
  op.reduction_bound.reset();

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

void flatten_reduction(Op& stage) {
  if (stage.reduction.size() == 1) return;
  const sym::Expr terms = sym::product(stage.reduction);
  stage.body = body_at(stage, tensor::reduction_axis(0, terms));
  stage.reduction = {terms};
}

Value cache_read(tensor::Function& group, Value stage, const tensor::Scalar& part, int innermost) {
  const Op user = group[stage];
  Shape indices = tensor::output_axes(user.shape);
  Shape shape = user.shape;
  std::ranges::copy(tensor::reduction_axes(user.reduction), std::back_inserter(indices));
  std::ranges::copy(user.reduction, std::back_inserter(shape));
  sym::Substitution own_axes;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (indices[axis].is_symbol() && tensor::depends_on(part, indices[axis].name())) {
      own_axes[indices[axis].name()] = tensor::output_axis(axis, shape[axis]);
    } else {
      shape[axis] = 1;
      indices[axis] = 0;
    }
  }
  const tensor::Scalar safe = tensor::rewrite(part, [&](tensor::ScalarNode node) {
    return node.op == tensor::ScalarOp::load ? graph::guard_fixed_indices(group, std::move(node))
                                             : tensor::make(std::move(node));
  });
  Op cache = tensor::compute_op(shape, tensor::substitute(safe, own_axes));
  store_innermost(cache, innermost);
  insert_stage(group, stage, std::move(cache));

  Op& reader = group[stage + 1];
  const tensor::Scalar cached = tensor::load(group, stage, indices);
  reader.body = tensor::rewrite(reader.body, [&](tensor::ScalarNode node) {
    const tensor::Scalar made = tensor::make(std::move(node));
    return tensor::same(made, part) ? cached : made;
  });
  tensor::find_operands(reader);
  return stage;
}

void inline_stage(tensor::Function& group, Value stage) {
  for (Value user = stage + 1; user < group.size(); ++user) {
    group[user].body = tensor::rewrite(group[user].body, [&](tensor::ScalarNode node) {
      const bool is_it = node.op == tensor::ScalarOp::load && node.source == stage;
      return is_it ? graph::compose(node, group[stage].body) : tensor::make(std::move(node));
    });
    tensor::find_operands(group[user]);
  }
  tensor::remove_dead_ops(group);
}

void store_innermost(Op& stage, int axis) {
  tensor::AxisOrder order = tensor::row_major_order(stage.rank());
  std::erase(order, axis);
  order.push_back(axis);
  stage.strides = tensor::packed_strides(stage.shape, order);
}

void pad_reduction(Op& stage, int64_t multiple) {
  const int axis = static_cast<int>(stage.reduction.size()) - 1;
  const sym::Expr length = stage.reduction[axis] = sym::round_up(stage.reduction[axis], multiple);
  stage.body = tensor::substitute(
      stage.body, {{tensor::reduction_axis_name(axis), tensor::reduction_axis(axis, length)}});
  if (stage.reduction_bound)
    stage.reduction_bound = sym::round_up(*stage.reduction_bound, multiple);
}

void pad_axis(tensor::Function& group, Value stage, int axis, int64_t multiple,
              const tensor::Scalar& fill) {
  Op& op = group[stage];
  const sym::Expr last = op.shape[axis] - 1;
  const sym::Expr length = sym::round_up(op.shape[axis], multiple);
  if (last + 1 == length) return;
  const tensor::AxisOrder order = tensor::axis_order(op.shape, tensor::strides_of(op));
  op.shape[axis] = length;
  op.strides = tensor::packed_strides(op.shape, order);

  const sym::Expr index = tensor::output_axis(axis, length);
  const sym::Substitution extended{{tensor::output_axis_name(axis), index}};
  const sym::Substitution clamped{{tensor::output_axis_name(axis), sym::min(index, last)}};
  if (fill && op.body->op == tensor::ScalarOp::load && op.body->bits == fill->bits &&
      op.body->operands.empty()) {
    tensor::ScalarNode guarded = *tensor::substitute(op.body, extended);
    guarded.guards.push_back(last - index);
    op.body = tensor::make(std::move(guarded));
    return;
  }
  op.body = tensor::rewrite(op.body, [&](tensor::ScalarNode node) {
    const bool reads_stage = node.op == tensor::ScalarOp::load && group[node.source].body;
    for (Shape* exprs : {&node.indices, &node.guards}) {
      for (sym::Expr& expr : *exprs) expr = sym::substitute(expr, reads_stage ? extended : clamped);
    }
    return tensor::make(std::move(node));
  });
  if (fill) op.body = tensor::select(tensor::holds(last - index), op.body, fill);
}

void split_reduction(tensor::Function& group, Value stage, const sym::Expr& pieces,
                     bool pieces_innermost) {
  Op partial = group[stage];
  const int axis = partial.rank();
  // As a minimum, the count is an argument of its own, which the host checks against its width.
  const sym::Expr terms = sym::min(sym::product(partial.reduction), int64_t{1} << 60U);
  const sym::Expr length = sym::ceil_div(terms, pieces);
  const sym::Expr k =
      tensor::output_axis(axis, pieces) * length + tensor::reduction_axis(0, length);
  // The last piece may be short. Its spare iterations read the last element again, and drop it.
  partial.body =
      tensor::select(tensor::holds(terms - 1 - k), body_at(partial, sym::min(k, terms - 1)),
                     tensor::identity(partial.reducer, partial.type));
  partial.reduction = {length};
  insert_pieces(group, stage, std::move(partial), pieces, pieces_innermost);
}

void split_k(tensor::Function& group, Value stage, int64_t pieces, KSplit split) {
  Op partial = group[stage];
  const int axis = graph::long_axes(partial.reduction).back();
  const sym::Expr whole = partial.reduction[axis];
  const std::optional<sym::Expr> even_length = sym::exact_div(whole, pieces);
  const sym::Expr length = even_length ? *even_length : sym::ceil_div(whole, pieces);
  const sym::Expr piece = tensor::output_axis(partial.rank(), pieces);
  const sym::Expr own = tensor::reduction_axis(axis, length);
  const sym::Expr k = split == KSplit::blocked ? piece * length + own : own * pieces + piece;
  partial.body = tensor::substitute(partial.body, {{tensor::reduction_axis_name(axis), k}});
  if (!even_length) partial.body = term_or_identity(partial, whole - 1 - k);
  partial.reduction[axis] = length;
  insert_pieces(group, stage, std::move(partial), pieces, false);
  group[tensor::stage_with(group, Role::reduction)].vector_axis = -1;
}

std::vector<graph::Group> cut_after_partial(tensor::Function group) {
  const Value total = tensor::stage_with(group, Role::reduction);
  if (const Value epilogue = tensor::epilogue_of(group, total); epilogue != total) {
    group[total].fused_into = epilogue;
  }
  return extract_pieces(group);
}

std::vector<graph::Group> extract_pieces(const tensor::Function& group) {
  std::vector<graph::Group> pieces = graph::extract_groups(group);
  for (graph::Group& piece : pieces) graph::classify_group(piece.function);
  return pieces;
}

}  // namespace anyshape::schedule
