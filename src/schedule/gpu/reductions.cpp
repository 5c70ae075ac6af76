// Kernels for reductions, and for stages that share rows.

#include <algorithm>

#include "schedule/gpu/kernels.h"
#include "sym/estimate.h"
#include "tensor/strides.h"

namespace anyshape::schedule::gpu {

using tensor::Function;
using tensor::Op;
using tensor::Value;

namespace {

constexpr int64_t columns_a_workgroup = 32;
constexpr int64_t least_threads = 32;
// Fewer steps than this are quicker in one thread than through a barrier.
constexpr double shared_steps = 8;

std::vector<int> axes_within_row(const Op& op, const std::vector<int>& row_axes) {
  std::vector<int> axes = stored_axes(op);
  std::erase_if(axes, [&](int axis) { return std::ranges::count(row_axes, axis) > 0; });
  return axes;
}

// One loop over all of a stage's steps, with the axis along which memory runs fastest.
Loop merge_steps(Schedule& schedule, Value stage) {
  std::vector<Loop> loops = reduction_loops(schedule, stage);
  const int along = graph::row_reduction_axis(schedule.group(), schedule.group()[stage]);
  if (along >= 0) {
    std::erase(loops, schedule.reduction_axis(stage, along));
    loops.push_back(schedule.reduction_axis(stage, along));
  }
  return schedule.merge(loops);
}

void reduce_in_thread(Schedule& schedule, Value stage) {
  const std::vector<Loop> steps = reduction_loops(schedule, stage);
  if (steps.empty()) return;
  move_innermost(schedule, steps);
  schedule.rfactor(steps[0]);
}

int64_t threads_for_row(const Function& group, RowAxes& rows) {
  double longest = 1;
  for (const Value stage : stages_of(group)) {
    const Op& op = group[stage];
    longest = std::max(longest, sym::estimate(count_of(op, axes_within_row(op, rows[stage])) *
                                              sym::product(op.reduction)));
  }
  int64_t threads = least_threads;
  while (threads < workgroup_threads && static_cast<double>(2 * threads) < longest) threads *= 2;
  return threads;
}

// How many threads share the steps of each of a stage's `outputs` in a row.
int64_t lanes_for(const Op& op, const sym::Expr& outputs, int64_t threads) {
  const int64_t count = outputs.constant().value_or(threads);
  const bool is_long = sym::estimate(sym::product(op.reduction)) > shared_steps;
  return count > 0 && is_long ? std::max<int64_t>(threads / count, 1) : 1;
}

// Shares the part of a stage that lies within one row between the workgroup's threads.
void share_row(Schedule& schedule, Value stage, const std::vector<int>& axes, int64_t threads) {
  const Op& op = schedule.group()[stage];
  std::vector<Loop> outputs;
  if (!axes.empty()) outputs = {schedule.merge(axis_loops(stage, axes))};
  if (const int64_t lanes = lanes_for(op, count_of(op, axes), threads); lanes > 1) {
    reduce_across_threads(schedule, stage, outputs, lanes);
    return;
  }
  if (!outputs.empty()) {
    const Split iterations = schedule.split(outputs[0], threads);
    move_innermost(schedule, {iterations.inner, iterations.outer});
    schedule.bind_threads({iterations.inner});
  }
  reduce_in_thread(schedule, stage);
}

}  // namespace

void reduce_across_threads(Schedule& schedule, Value stage, std::vector<Loop> outputs,
                           int64_t lanes) {
  const bool along_rows = graph::row_reduction_axis(schedule.group(), schedule.group()[stage]) >= 0;
  const Split steps = schedule.split(merge_steps(schedule, stage), lanes);
  outputs.insert(along_rows ? outputs.end() : outputs.begin(), steps.inner);
  move_innermost(schedule, outputs);
  move_innermost(schedule, {steps.outer});
  schedule.bind_threads(outputs);
  schedule.rfactor(steps.inner);
}

Schedule schedule_plain(Function group) {
  Schedule schedule(std::move(group));
  const Value result = schedule.result();
  bind_grid(schedule, axis_loops(result, stored_axes(schedule.group()[result])));
  reduce_in_thread(schedule, result);
  return schedule;
}

Schedule schedule_stencil(Function group, const graph::AxisRuns& runs) {
  Schedule schedule(std::move(group));
  const Value result = schedule.result();
  const Value stage = result - 1;
  const int axis = tensor::innermost_axis(schedule.group()[stage]);
  std::vector<Loop> loops = schedule.loops(result);
  reduce_in_thread(schedule, stage);
  if (axis >= 0 && graph::is_stencil(schedule.group(), schedule.group()[stage]) &&
      sym::exact_div(schedule.group()[result].shape[runs[axis].back()], vector_lanes)) {
    const Loop own = Schedule::axis(result, runs[axis].back());
    const Split vectors = schedule.split(own, vector_lanes);
    std::ranges::replace(loops, own, vectors.outer);
    schedule.vectorize(vectors.inner);
    move_innermost(schedule, {Schedule::axis(stage, axis)});
    schedule.vectorize(Schedule::axis(stage, axis));
  }
  schedule.compute_at(stage, bind_grid(schedule, loops));
  return schedule;
}

Schedule schedule_columns(Function group, const graph::AxisRuns& runs) {
  Schedule schedule(std::move(group));
  const Value result = schedule.result();
  const Value stage = result - 1;
  const int axis = tensor::innermost_axis(schedule.group()[stage]);
  const Split columns =
      schedule.split(Schedule::axis(result, runs[axis].back()), columns_a_workgroup);
  std::vector<Loop> tiles = schedule.loops(result);
  std::erase(tiles, columns.inner);
  schedule.compute_at(stage, bind_tiles(schedule, tiles));
  schedule.bind_threads({columns.inner});
  reduce_across_threads(schedule, stage, {Schedule::axis(stage, axis)},
                        workgroup_threads / columns_a_workgroup);
  return schedule;
}

Schedule schedule_rows(Function group, RowAxes rows) {
  Schedule schedule(std::move(group));
  const Value result = schedule.result();
  const Loop row = bind_tiles(schedule, axis_loops(result, rows[result]));

  const int64_t threads = threads_for_row(schedule.group(), rows);
  for (const Value stage : stages_of(schedule.group())) {
    const std::vector<int> axes = axes_within_row(schedule.group()[stage], rows[stage]);
    share_row(schedule, stage, axes, threads);
    if (stage == result) continue;
    schedule.compute_at(stage, row);
    for (const int axis : axes) schedule.compute_whole(stage, axis);
    // Every thread holds a statistic of the row.
    if (axes.empty()) schedule.store_in(stage, MemorySpace::private_);
  }
  return schedule;
}

RowCost cost_of_row(const Function& group, RowAxes rows) {
  const int64_t threads = threads_for_row(group, rows);
  RowCost cost;
  for (const Value stage : stages_of(group)) {
    const Op& op = group[stage];
    const std::vector<int> axes = axes_within_row(op, rows[stage]);
    const int element_bytes = std::max(size_of(op.type), 4);
    const sym::Expr outputs = count_of(op, axes);
    const sym::Expr steps =
        sym::ceil_div(sym::product(op.reduction), lanes_for(op, outputs, threads));
    cost.steps += sym::ceil_div(outputs, threads) * (steps + 1);
    if (stage + 1 < group.size() && !axes.empty()) cost.bytes += outputs * element_bytes;
  }
  // Room for the parts of one reduction across threads.
  cost.bytes += workgroup_threads * 2 * static_cast<int64_t>(sizeof(double));
  return cost;
}

}  // namespace anyshape::schedule::gpu
