#include "schedule/stages.h"

#include <algorithm>

#include "graph/analysis/contraction.h"
#include "module/check.h"
#include "schedule/restructure.h"
#include "sym/estimate.h"
#include "tensor/strides.h"

namespace anyshape::schedule {

using tensor::Function;
using tensor::Op;
using tensor::Value;

namespace {

// Whether, in every access of the map, the stride of `outer` is just the span of `inner`.
bool runs_on(const Function& group, const Op& op, int outer, const std::vector<int>& inner) {
  const sym::Expr length = count_of(op, inner);
  const auto continues = [&](const sym::Expr& position) {
    const auto stride = sym::stride_of(position, tensor::output_axis_name(inner.back()));
    return stride && sym::stride_of(position, tensor::output_axis_name(outer)) == *stride * length;
  };
  bool result =
      continues(tensor::linear_index(tensor::output_axes(op.shape), tensor::strides_of(op)));
  tensor::visit(op.body, [&](const tensor::Scalar& node) {
    std::vector<sym::Expr> positions = node->indices;
    if (node->op == tensor::ScalarOp::load) {
      positions = node->guards;
      positions.push_back(
          tensor::linear_index(node->indices, tensor::strides_of(group[node->source])));
    }
    result = result && std::all_of(positions.begin(), positions.end(), continues);
  });
  return result;
}

// For each stage, its axis that is `axis` of the result; nothing unless all have one.
std::optional<std::map<Value, int>> follow_row_axis(const Function& group, int axis) {
  std::map<Value, int> axes{{group.size() - 1, axis}};
  for (Value user = group.size(); user-- > 0 && group[user].body;) {
    for (const tensor::Scalar& load : tensor::loads_in(group[user].body)) {
      if (group[load->source].kind == tensor::OpKind::input) continue;
      const auto followed = graph::follow_axes(load, group[user], {axes.at(user)});
      if (!followed ||
          axes.emplace(load->source, followed->at(0)).first->second != followed->at(0)) {
        return std::nullopt;
      }
    }
  }
  // The tasks have to cover every result.
  const auto is_covered = [&](Value result) {
    return group[result].shape[axes.at(result)] == group.ops.back().shape[axis];
  };
  if (!std::ranges::all_of(tensor::results_of(group), is_covered)) return std::nullopt;
  return axes;
}

}  // namespace

std::vector<Value> stages_of(const Function& group) {
  std::vector<Value> stages;
  for (Value value = 0; value < group.size(); ++value) {
    if (group[value].kind == tensor::OpKind::compute) stages.push_back(value);
  }
  return stages;
}

std::vector<int> stored_axes(const Op& op) {
  std::vector<int> axes = tensor::axis_order(op.shape, tensor::strides_of(op));
  std::erase_if(axes, [&](int axis) { return op.shape[axis] == 1; });
  return axes;
}

sym::Expr count_of(const Op& op, const std::vector<int>& axes) {
  sym::Expr count = 1;
  for (const int axis : axes) count *= op.shape[axis];
  return count;
}

sym::Expr threads() { return sym::symbol(std::string(module::threads_symbol), {1, 1 << 16}); }

Loop consumer_loop(const Schedule& schedule, Value stage, int axis, Value consumer) {
  if (consumer == stage) return Schedule::axis(stage, axis);
  const Op& op = schedule.group()[consumer];
  return Schedule::axis(consumer,
                        graph::plain_axis(graph::loads_of(op, stage).at(0)->indices[axis], op));
}

std::optional<std::pair<Value, graph::AxisRuns>> find_epilogue(Function& group) {
  const Value reduction = tensor::find_anchor(group);
  if (reduction < 0) return std::nullopt;
  if (tensor::epilogue_of(group, reduction) == reduction) cache_result(group);
  auto runs = graph::match_runs(group, group[tensor::epilogue_of(group, reduction)], reduction);
  if (!runs) return std::nullopt;
  return std::pair(reduction, std::move(*runs));
}

void move_innermost(Schedule& schedule, const std::vector<Loop>& loops) {
  std::vector<Loop> order = schedule.loops(loops.at(0).stage);
  for (const Loop loop : loops) std::erase(order, loop);
  order.insert(order.end(), loops.begin(), loops.end());
  schedule.reorder(order);
}

void move_outermost(Schedule& schedule, std::vector<Loop> loops) {
  for (const Loop loop : schedule.loops(loops.at(0).stage)) {
    if (std::count(loops.begin(), loops.end(), loop) == 0) loops.push_back(loop);
  }
  schedule.reorder(loops);
}

std::vector<Loop> reduction_loops(const Schedule& schedule, Value stage) {
  std::vector<Loop> loops;
  for (const int axis : graph::long_axes(schedule.group()[stage].reduction)) {
    loops.push_back(schedule.reduction_axis(stage, axis));
  }
  return loops;
}

ResultLoops sort_loops(const Op& op, Value result, const graph::AxisRuns& runs,
                       const std::vector<int>& row_axes) {
  ResultLoops loops;
  for (int axis = 0; axis < op.rank(); ++axis) {
    const bool is_row = std::count(row_axes.begin(), row_axes.end(), axis) > 0;
    std::vector<Loop>& list = is_row ? loops.rows : loops.outer;
    for (const int own : runs[axis]) {
      (axis == op.vector_axis ? loops.columns : list).push_back(Schedule::axis(result, own));
    }
  }
  return loops;
}

std::vector<Loop> axis_loops(Value stage, const std::vector<int>& axes) {
  std::vector<Loop> loops;
  loops.reserve(axes.size());
  for (const int axis : axes) loops.push_back(Schedule::axis(stage, axis));
  return loops;
}

std::vector<int> contiguous_run(const Function& group, const Op& op) {
  std::vector<int> run;
  for (std::vector<int> axes = stored_axes(op);
       !axes.empty() && (run.empty() || runs_on(group, op, axes.back(), run)); axes.pop_back()) {
    run.insert(run.begin(), axes.back());
  }
  return run;
}

namespace {

// The output axis along which `load` has the stride 1, or −1.
int contiguous_axis(const tensor::Function& group, const Op& op, const tensor::Scalar& load) {
  const sym::Expr position =
      tensor::linear_index(load->indices, tensor::strides_of(group[load->source]));
  for (const int axis : stored_axes(op)) {
    if (sym::stride_of(position, tensor::output_axis_name(axis)) == sym::Expr(1)) return axis;
  }
  return -1;
}

}  // namespace

bool reads_across_rows(const tensor::Function& group, double least_side) {
  const Op& op = group.ops.back();
  const tensor::Scalar load = graph::leading_load(group, op);
  if (!load || !load->operands.empty()) return false;
  const int read = contiguous_axis(group, op, load);
  const int written = tensor::innermost_axis(op);
  return read >= 0 && read != written && graph::uses_axis(load, written) &&
         std::min(sym::estimate(op.shape[read]), sym::estimate(op.shape[written])) >= least_side;
}

Transpose stage_transpose(Function& group) {
  const Value map = group.size() - 1;
  const tensor::Scalar load = graph::leading_load(group, group[map]);
  const int read = contiguous_axis(group, group[map], load);
  const int written = tensor::innermost_axis(group[map]);
  return {cache_read(group, map, load, read), read, written};
}

RowAxes shared_rows(const Function& group) {
  const Op& op = group.ops.back();
  std::vector<int> candidates = stored_axes(op);
  if (graph::row_reduction_axis(group, op) < 0 && !candidates.empty()) candidates.pop_back();
  RowAxes rows;
  for (const int axis : candidates) {
    const auto followed = follow_row_axis(group, axis);
    if (!followed || graph::is_packed_contraction(op)) continue;
    for (const auto& [stage, own] : *followed) rows[stage].push_back(own);
  }
  return rows;
}

}  // namespace anyshape::schedule
