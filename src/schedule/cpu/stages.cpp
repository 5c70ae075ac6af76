#include "schedule/cpu/stages.h"

#include <algorithm>

#include "graph/analysis/contraction.h"
#include "schedule/cpu/tiles.h"
#include "target/tuning/cpu_schedules.h"
#include "tensor/strides.h"

namespace anyshape::schedule::cpu {

using tensor::Op;
using tensor::Value;

void reduce_along_row(Schedule& schedule, Value stage, int axis, const target::Target& target) {
  const Op& op = schedule.group()[stage];
  const int registers = op.reduction[axis].range().min >= tuning::least_long_row
                            ? tuning::long_row_accumulators
                            : tuning::short_row_accumulators;
  const int lanes = graph::vector_lanes(target, op.type) * registers;
  std::vector<Loop> order = reduction_loops(schedule, stage);
  std::erase(order, schedule.reduction_axis(stage, axis));
  const Split row = schedule.split(schedule.reduction_axis(stage, axis), lanes, Tail::peel);
  order.insert(order.end(), {row.outer, row.inner});
  move_innermost(schedule, order);
  schedule.vectorize(row.inner);
  schedule.rfactor(order[0], {row.inner});
}

void transpose_in_registers(Schedule& schedule, Loop down, Loop across, int64_t bytes) {
  const int64_t lanes = bytes / size_of(schedule.group()[down.stage].type);
  const Split rows = schedule.split(down, lanes, Tail::peel);
  const Split columns = schedule.split(across, lanes, Tail::peel);
  move_innermost(schedule, {rows.outer, columns.outer, rows.inner, columns.inner});
  schedule.unroll(rows.inner);
  schedule.vectorize(columns.inner);
}

Loop vectorize(Schedule& schedule, Loop loop, int64_t lanes) {
  const Split vectors = schedule.split(loop, lanes, Tail::peel);
  move_innermost(schedule, {vectors.inner});
  schedule.vectorize(vectors.inner);
  return vectors.outer;
}

int64_t map_lanes(const Op& op, const target::Target& target) {
  const int64_t lanes = graph::vector_lanes(target, op.type);
  const int axis = tensor::innermost_axis(op);
  const bool is_short = axis >= 0 && op.shape[axis].is_constant() &&
                        op.shape[axis].offset() < tuning::least_vectors_for_ragged_pairs * lanes &&
                        op.shape[axis].offset() % (2 * lanes) != 0;
  return is_short ? lanes : 2 * lanes;
}

void schedule_stage(Schedule& schedule, Value stage, const target::Target& target,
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

sym::Expr clamped(const sym::Expr& value, int64_t most) {
  return sym::max(sym::min(value, most), 1);
}

sym::Expr even_pieces(const sym::Expr& extent, const sym::Expr& most) {
  return sym::ceil_div(extent, sym::max(sym::ceil_div(extent, most), 1));
}

Loop bind_outer_loops(Schedule& schedule, std::vector<Counted> loops, const sym::Expr& work) {
  if (loops.empty()) loops.push_back({schedule.outermost_unit_loop(schedule.result()), 1});
  sym::Expr iterations = 1;
  std::vector<Loop> outer;
  for (const Counted& counted : loops) {
    iterations *= counted.iterations;
    outer.push_back(counted.loop);
  }
  const sym::Expr wanted = sym::max(sym::ceil_div(iterations, threads() * tuning::tasks_per_thread),
                                    sym::ceil_div(tuning::least_task_elements, sym::max(work, 1)));
  const Split last = schedule.split(
      outer.back(),
      loops.back().iterations == 1
          ? 1
          : schedule.parameter(even_pieces(loops.back().iterations, sym::max(wanted, 1))));
  outer.back() = last.outer;
  const Loop task = schedule.merge(outer);
  move_outermost(schedule, {task, last.inner});
  schedule.bind_tasks(task);
  return last.inner;
}

}  // namespace anyshape::schedule::cpu
