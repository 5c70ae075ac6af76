#include "schedule/cpu/stages.h"

#include <algorithm>

#include "graph/contraction.h"
#include "schedule/cpu/tiles.h"
#include "schedule/restructure.h"
#include "tensor/strides.h"

namespace anyshape::schedule::cpu {

using tensor::Function;
using tensor::Op;
using tensor::Value;

namespace {

// Enough for a thread that falls behind to be relieved, at a cost that does not show.
constexpr int64_t tasks_a_thread = 8;
constexpr int64_t least_task_elements = 4096;
std::vector<Loop> reduction_loops(const Schedule& schedule, Value stage) {
  std::vector<Loop> loops;
  for (const int axis : graph::long_axes(schedule.group()[stage].reduction)) {
    loops.push_back(schedule.reduction_axis(stage, axis));
  }
  return loops;
}

// Partial results in each lane, in enough registers to hide the latency of the reducer.
void reduce_along_row(Schedule& schedule, Value stage, int axis, const module::Target& target) {
  const Op& op = schedule.group()[stage];
  const int registers = op.reduction[axis].range().min >= 128 ? 4 : 2;
  const int lanes = graph::vector_lanes(target, op.type) * registers;
  std::vector<Loop> order = reduction_loops(schedule, stage);
  std::erase(order, schedule.reduction_axis(stage, axis));
  const Split row = schedule.split(schedule.reduction_axis(stage, axis), lanes, Tail::peel);
  order.insert(order.end(), {row.outer, row.inner});
  move_innermost(schedule, order);
  schedule.vectorize(row.inner);
  schedule.rfactor(order[0], {row.inner});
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

Loop consumer_loop(const Schedule& schedule, Value stage, int axis, Value consumer) {
  if (consumer == stage) return Schedule::axis(stage, axis);
  const Op& op = schedule.group()[consumer];
  return Schedule::axis(consumer,
                        graph::plain_axis(graph::loads_of(op, stage).at(0)->indices[axis], op));
}

std::optional<std::pair<Value, graph::AxisRuns>> find_epilogue(Function& group) {
  if (!graph::is_elementwise(group.ops.back())) cache_result(group);
  const Value reduction = group.size() - 2;
  if (reduction < 0 || group[reduction].reducer == tensor::Reducer::none) return std::nullopt;
  auto runs = graph::match_runs(group, group.ops.back(), reduction);
  if (!runs) return std::nullopt;
  return std::pair(reduction, std::move(*runs));
}

Loop vectorize(Schedule& schedule, Loop loop, int64_t lanes) {
  const Split vectors = schedule.split(loop, lanes, Tail::peel);
  move_innermost(schedule, {vectors.inner});
  schedule.vectorize(vectors.inner);
  return vectors.outer;
}

int64_t map_lanes(const Op& op, const module::Target& target) {
  const int64_t lanes = graph::vector_lanes(target, op.type);
  const int axis = tensor::innermost_axis(op);
  const bool is_short = axis >= 0 && op.shape[axis].is_constant() &&
                        op.shape[axis].offset() < 8 * lanes &&
                        op.shape[axis].offset() % (2 * lanes) != 0;
  return is_short ? lanes : 2 * lanes;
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

void schedule_stage(Schedule& schedule, Value stage, const module::Target& target,
                    const std::vector<int>& row_axes) {
  const Op& op = schedule.group()[stage];
  if (graph::is_packed_contraction(op)) {
    tile_contraction(schedule, stage, target);
    return;
  }
  if (const int axis = graph::row_reduction_axis(schedule.group(), op); axis >= 0) {
    reduce_along_row(schedule, stage, axis, target);
    return;
  }
  const int axis = tensor::innermost_axis(op);
  if (axis >= 0 && std::count(row_axes.begin(), row_axes.end(), axis) == 0) {
    vectorize(schedule, Schedule::axis(stage, axis), map_lanes(op, target));
  }
  const std::vector<Loop> reduction = reduction_loops(schedule, stage);
  if (!reduction.empty()) schedule.rfactor(reduction[0]);
}

sym::Expr threads() { return sym::symbol(std::string(module::threads_symbol), {1, 1 << 16}); }

sym::Expr even_pieces(const sym::Expr& extent, const sym::Expr& most) {
  return sym::ceil_div(extent, sym::max(sym::ceil_div(extent, most), 1));
}

Loop bind_outer_loops(Schedule& schedule, std::vector<Counted> loops, const sym::Expr& work) {
  if (loops.empty()) loops.push_back({schedule.outermost_unit_loop(schedule.result()), 1});
  sym::Expr turns = 1;
  std::vector<Loop> outer;
  for (const Counted& counted : loops) {
    turns *= counted.turns;
    outer.push_back(counted.loop);
  }
  const sym::Expr wanted = sym::max(sym::ceil_div(turns, threads() * tasks_a_thread),
                                    sym::ceil_div(least_task_elements, sym::max(work, 1)));
  const Split last = schedule.split(
      outer.back(), loops.back().turns == 1
                        ? 1
                        : schedule.parameter(even_pieces(loops.back().turns, sym::max(wanted, 1))));
  outer.back() = last.outer;
  const Loop task = schedule.merge(outer);
  move_outermost(schedule, {task, last.inner});
  schedule.bind_tasks(task);
  return last.inner;
}

}  // namespace anyshape::schedule::cpu
