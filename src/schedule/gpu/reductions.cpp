// Kernels for reductions, and for stages that share rows.

#include <algorithm>

#include "schedule/gpu/kernels.h"
#include "schedule/gpu/pieces.h"
#include "schedule/restructure.h"
#include "sym/estimate.h"
#include "target/tuning/gpu_schedules.h"
#include "tensor/strides.h"

namespace anyshape::schedule::gpu {

using tensor::Function;
using tensor::Op;
using tensor::Role;
using tensor::Value;

namespace {

std::vector<int> axes_within_row(const Op& op, const std::vector<int>& row_axes) {
  std::vector<int> axes = stored_axes(op);
  std::erase_if(axes, [&](int axis) { return std::ranges::count(row_axes, axis) > 0; });
  return axes;
}

// One loop over all of a stage's reduction axes, of which the contiguous one counts fastest.
Loop merge_reduction_loops(Schedule& schedule, Value stage) {
  std::vector<Loop> loops = reduction_loops(schedule, stage);
  const int along = graph::row_reduction_axis(schedule.group(), schedule.group()[stage]);
  if (along >= 0) {
    std::erase(loops, schedule.reduction_axis(stage, along));
    loops.push_back(schedule.reduction_axis(stage, along));
  }
  return schedule.merge(loops);
}

void reduce_in_thread(Schedule& schedule, Value stage) {
  const std::vector<Loop> loops = reduction_loops(schedule, stage);
  if (loops.empty()) return;
  move_innermost(schedule, loops);
  schedule.rfactor(loops[0]);
}

int64_t threads_for_row(const Function& group, RowAxes& rows, int64_t most) {
  double longest = 1;
  for (const Value stage : stages_of(group)) {
    const Op& op = group[stage];
    longest = std::max(longest, sym::estimate(count_of(op, axes_within_row(op, rows[stage])) *
                                              sym::product(op.reduction)));
  }
  int64_t threads = tuning::gpu_least_row_threads;
  while (threads < most && static_cast<double>(2 * threads) < longest) threads *= 2;
  return threads;
}

// How many threads share the reduction of each of a stage's `outputs` in a row.
int64_t lanes_for(const Op& op, const sym::Expr& outputs, int64_t threads) {
  const int64_t count = outputs.constant().value_or(threads);
  const bool is_long =
      sym::estimate(sym::product(op.reduction)) > tuning::gpu_longest_serial_statistic;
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

// A thread takes all the terms of an output: pooling, depthwise convolution, short sums.
Schedule schedule_stencil(Function group) {
  const auto [stage, runs] = find_epilogue(group).value();
  Schedule schedule(std::move(group));
  const Value result = schedule.result();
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

// A workgroup takes a run of outputs, with a few threads for each.
Schedule schedule_columns(Function group) {
  const auto [stage, runs] = find_epilogue(group).value();
  Schedule schedule(std::move(group));
  const Value result = schedule.result();
  const int axis = tensor::innermost_axis(schedule.group()[stage]);
  const Split columns =
      schedule.split(Schedule::axis(result, runs[axis].back()), tuning::gpu_columns_per_workgroup);
  std::vector<Loop> tiles = schedule.loops(result);
  std::erase(tiles, columns.inner);
  schedule.compute_at(stage, bind_tiles(schedule, tiles));
  schedule.bind_threads({columns.inner});
  reduce_across_threads(schedule, stage, {Schedule::axis(stage, axis)},
                        workgroup_threads / tuning::gpu_columns_per_workgroup);
  return schedule;
}

// A workgroup takes one of `rows`, and keeps in its memory what the row needs.
Schedule schedule_rows(Function group, RowAxes rows, int64_t most_threads) {
  Schedule schedule(std::move(group));
  const Value result = schedule.result();
  const Loop row = bind_tiles(schedule, axis_loops(result, rows[result]));

  const int64_t threads = threads_for_row(schedule.group(), rows, most_threads);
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

std::vector<Configuration> rows_candidates(const Function& group, const target::Target& target) {
  return {row_kernel_for(group, target.machine), {Method::cut}};
}

Scheduled apply_rows(Function group, const Configuration& configuration,
                     const target::Target& target) {
  if (configuration.method == Method::cut) return schedule_cut(group, Between::apart, target);
  RowAxes rows = shared_rows(group);
  return {"rows", schedule_rows(std::move(group), std::move(rows), configuration.row_threads)};
}

bool reduces_along_rows(const Function& group) {
  const Op& op = group[tensor::stage_with(group, Role::reduction)];
  return tensor::innermost_axis(op) < 0 || graph::row_reduction_axis(group, op) >= 0;
}

sym::Expr reduction_length(const Function& group) {
  return sym::product(group[tensor::stage_with(group, Role::reduction)].reduction);
}

Configuration one_kernel_for(const Function& group, bool along_rows) {
  if (sym::estimate(reduction_length(group)) <=
      (along_rows ? tuning::gpu_longest_serial_row : tuning::gpu_longest_serial_column)) {
    return {Method::stencil};
  }
  if (!along_rows) return {Method::columns};
  return {.method = Method::rows, .row_threads = workgroup_threads};
}

std::vector<Configuration> reduction_candidates(const Function& group,
                                                const target::Target& /*target*/) {
  const bool along_rows = reduces_along_rows(group);
  const sym::Expr length = reduction_length(group);
  const int64_t longest =
      along_rows ? tuning::gpu_longest_unsplit_row : tuning::gpu_longest_unsplit_column;
  Configuration whole = one_kernel_for(group, along_rows);
  whole.condition = Condition::at_most(length, longest);
  const sym::Expr pieces = sym::ceil_div(length, longest / tuning::gpu_least_reduction_pieces);
  return {whole,
          {.method = Method::split_k,
           .pieces = sym::max(sym::min(pieces, tuning::gpu_most_reduction_pieces), 1)}};
}

Scheduled apply_reduction(Function group, const Configuration& configuration,
                          const target::Target& target) {
  if (configuration.method == Method::stencil) {
    return {"stencil", schedule_stencil(std::move(group))};
  }
  if (configuration.method == Method::columns) {
    return {"columns", schedule_columns(std::move(group))};
  }
  const Value stage = find_epilogue(group).value().first;
  if (configuration.method == Method::rows) {
    // Each output is a row of its own.
    const Value epilogue = tensor::epilogue_of(group, stage);
    RowAxes rows{{stage, stored_axes(group[stage])}, {epilogue, stored_axes(group[epilogue])}};
    return {"rows", schedule_rows(std::move(group), std::move(rows), configuration.row_threads)};
  }
  const bool along_rows = reduces_along_rows(group);
  split_reduction(group, stage, configuration.pieces, along_rows);
  return in_sequence(group, cut_after_partial(group), [&](Function piece, bool /*is_last*/) {
    return schedule_reduction(std::move(piece), along_rows, target);
  });
}

}  // namespace

const Family rows_family{rows_candidates, apply_rows};
const Family reduction_family{reduction_candidates, apply_reduction};

Scheduled schedule_reduction(Function group, bool along_rows, const target::Target& target) {
  const Configuration configuration = one_kernel_for(group, along_rows);
  return apply_reduction(std::move(group), configuration, target);
}

Configuration row_kernel_for(const Function& group, const target::Machine& machine) {
  RowAxes rows = shared_rows(group);
  const int64_t threads = threads_for_row(group, rows, workgroup_threads);
  // Room for the partial results of one reduction across threads.
  sym::Expr bytes = workgroup_threads * 2 * static_cast<int64_t>(sizeof(double));
  sym::Expr iterations;  // Of the busiest thread.
  for (const Value stage : stages_of(group)) {
    const Op& op = group[stage];
    const std::vector<int> axes = axes_within_row(op, rows[stage]);
    const sym::Expr outputs = count_of(op, axes);
    const sym::Expr terms =
        sym::ceil_div(sym::product(op.reduction), lanes_for(op, outputs, threads));
    iterations += sym::ceil_div(outputs, threads) * (terms + 1);
    if (stage != group.outputs[0].value && !axes.empty()) {
      bytes += outputs * std::max(size_of(op.type), 4);
    }
  }
  const int64_t most_bytes = std::min<int64_t>(machine.workgroup_bytes, tuning::gpu_most_row_bytes);
  return {.method = Method::rows,
          .condition = Condition::at_most(bytes, most_bytes) &&
                       Condition::at_most(iterations, tuning::gpu_most_row_iterations),
          .row_threads = workgroup_threads};
}

void reduce_across_threads(Schedule& schedule, Value stage, std::vector<Loop> outputs,
                           int64_t lanes) {
  const bool along_rows = graph::row_reduction_axis(schedule.group(), schedule.group()[stage]) >= 0;
  const Split terms = schedule.split(merge_reduction_loops(schedule, stage), lanes);
  outputs.insert(along_rows ? outputs.end() : outputs.begin(), terms.inner);
  move_innermost(schedule, outputs);
  move_innermost(schedule, {terms.outer});
  schedule.bind_threads(outputs);
  schedule.rfactor(terms.inner);
}

Schedule schedule_plain(Function group) {
  Schedule schedule(std::move(group));
  const Value result = schedule.result();
  bind_grid(schedule, axis_loops(result, stored_axes(schedule.group()[result])));
  reduce_in_thread(schedule, result);
  return schedule;
}

}  // namespace anyshape::schedule::gpu
