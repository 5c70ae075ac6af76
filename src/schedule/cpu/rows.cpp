// Maps, and groups whose stages share rows.

#include <algorithm>

#include "schedule/cpu/families.h"
#include "schedule/cpu/split_k.h"
#include "schedule/cpu/stages.h"
#include "target/tuning/cpu_schedules.h"

namespace anyshape::schedule::cpu {

using tensor::Function;
using tensor::Op;
using tensor::Value;

namespace {

std::vector<Configuration> map_candidates(const Function& /*group*/,
                                          const target::Target& /*target*/) {
  return {{.task_length = tuning::longest_map_row}};
}

Scheduled apply_map(Function group, const Configuration& configuration,
                    const target::Target& target) {
  Schedule schedule(std::move(group));
  const Value result = schedule.result();
  const Op& op = schedule.group()[result];
  std::vector<int> axes = stored_axes(op);
  if (axes.empty()) return {"map", std::move(schedule)};

  const std::vector<int> row = contiguous_run(schedule.group(), op);
  axes.resize(axes.size() - row.size());
  sym::Expr length = count_of(op, row);
  Loop inner = schedule.merge(axis_loops(result, row));
  std::vector<Counted> outer;
  outer.reserve(axes.size() + 1);
  for (const int axis : axes) outer.push_back({Schedule::axis(result, axis), op.shape[axis]});
  const int64_t longest_row = configuration.task_length.offset();
  if (length.range().max > longest_row && (axes.size() < 2 || row.size() > 1)) {
    const Split pieces = schedule.split(inner, longest_row);
    outer.push_back({pieces.outer, sym::ceil_div(length, longest_row)});
    inner = pieces.inner;
    length = sym::min(length, longest_row);
  }
  vectorize(schedule, inner, map_lanes(op, target));
  bind_outer_loops(schedule, outer, length);
  return {"map", std::move(schedule)};
}

std::vector<Configuration> rows_candidates(const Function& /*group*/,
                                           const target::Target& /*target*/) {
  return {{.interleaved = tuning::interleaved_rows}};
}

Scheduled apply_rows(Function group, const Configuration& configuration,
                     const target::Target& target) {
  const std::vector<Value> stages = stages_of(group);
  Schedule schedule(std::move(group));
  const Value result = schedule.result();
  const Op& op = schedule.group()[result];
  RowAxes row_axes = shared_rows(schedule.group());
  std::vector<Counted> rows;
  for (const int axis : row_axes[result]) {
    rows.push_back({Schedule::axis(result, axis), op.shape[axis]});
  }
  sym::Expr work;
  for (const Value stage : stages) {
    const Op& part = schedule.group()[stage];
    tensor::Shape row = part.shape;
    for (const int axis : row_axes[stage]) row[axis] = 1;
    work += sym::product(row) * sym::product(part.reduction);
    schedule_stage(schedule, stage, target, row_axes[stage]);
  }
  const Loop block =
      schedule.split(bind_outer_loops(schedule, rows, work), configuration.interleaved).outer;
  for (const Value stage : stages) {
    if (stage == result) continue;
    schedule.compute_at(stage, block);
    schedule.pad_rows(stage);
    const Op& part = schedule.group()[stage];
    for (int axis = 0; axis < part.rank() && part.is_also_stored; ++axis) {
      if (std::ranges::count(row_axes[stage], axis) == 0) schedule.compute_whole(stage, axis);
    }
  }
  return {"rows", std::move(schedule)};
}

std::vector<Configuration> reduction_candidates(const Function& group,
                                                const target::Target& target) {
  return with_split_k(group, target, {.interleaved = tuning::interleaved_rows});
}

Scheduled apply_reduction(Function group, const Configuration& configuration,
                          const target::Target& target) {
  if (configuration.split_k > 1) return apply_split_k(std::move(group), configuration, target);
  return apply_rows(std::move(group), configuration, target);
}

}  // namespace

const Family map_family{map_candidates, apply_map};
const Family rows_family{rows_candidates, apply_rows};
const Family reduction_family{reduction_candidates, apply_reduction};

}  // namespace anyshape::schedule::cpu
