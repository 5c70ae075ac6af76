// Maps, and groups whose stages share rows.

#include <algorithm>
#include <unordered_map>

#include "graph/analysis/contraction.h"
#include "schedule/cpu/families.h"
#include "schedule/cpu/split_k.h"
#include "schedule/cpu/stages.h"
#include "schedule/restructure.h"
#include "target/tuning/cpu_schedules.h"
#include "tensor/strides.h"

namespace anyshape::schedule::cpu {

using tensor::Function;
using tensor::Op;
using tensor::Value;

namespace {

std::vector<Configuration> map_candidates(const Function& /*group*/,
                                          const target::Target& /*target*/) {
  return {{.task_length = tuning::longest_map_row}};
}

// Passes the leading load through square tiles in the L1 cache, so that memory is both read and
// written in whole lines.
Schedule schedule_transpose(Function group, const target::Target& target) {
  const auto [cache, read, written] = stage_transpose(group);
  Schedule schedule(std::move(group));
  const Value result = schedule.result();
  const Op& op = schedule.group()[result];
  constexpr int64_t side = tuning::transpose_tile;
  std::vector<Counted> outer;
  for (const int axis : stored_axes(op)) {
    if (axis != read && axis != written)
      outer.push_back({Schedule::axis(result, axis), op.shape[axis]});
  }
  const Split down = schedule.split(Schedule::axis(result, read), side);
  const Split across = schedule.split(Schedule::axis(result, written), side);
  outer.push_back({down.outer, sym::ceil_div(op.shape[read], side)});
  outer.push_back({across.outer, sym::ceil_div(op.shape[written], side)});
  move_innermost(schedule, {down.outer, across.outer, down.inner, across.inner});
  if (graph::is_index_map(op)) {
    transpose_in_registers(schedule, down.inner, across.inner, tuning::transposed_register_bytes);
  } else {
    vectorize(schedule, across.inner, graph::vector_lanes(target, op.type));
  }
  schedule.compute_at(cache, bind_outer_loops(schedule, outer, side * side));
  schedule.pad_rows(cache);
  schedule_stage(schedule, cache, target, {});
  return schedule;
}

// A copy of whole rows fills its registers with narrow elements too, if that leaves no tail.
int64_t row_lanes(const Function& group, const std::vector<int>& row,
                  const target::Target& target) {
  const Op& op = group.ops.back();
  const int64_t whole = 2 * target.machine.vector_bytes / size_of(op.type);
  const auto varies = [&](const tensor::Scalar& index) {
    return graph::uses_axis(index, row.back());
  };
  const bool copies_rows =
      op.body->op == tensor::ScalarOp::load && op.body->guards.empty() &&
      std::ranges::none_of(op.body->operands, varies) &&
      sym::stride_of(
          tensor::linear_index(op.body->indices, tensor::strides_of(group[op.body->source])),
          tensor::output_axis_name(row.back())) == 1;
  return copies_rows && sym::exact_div(count_of(op, row), whole) ? whole : map_lanes(op, target);
}

// The most loads in a chain in which each gives the next its index.
int dependent_loads(const tensor::Scalar& body) {
  std::unordered_map<const tensor::ScalarNode*, int> depths;
  tensor::visit(body, [&](const tensor::Scalar& node) {
    int depth = 0;
    for (const tensor::Scalar& operand : node->operands)
      depth = std::max(depth, depths[operand.get()]);
    depths[node.get()] = depth + (node->op == tensor::ScalarOp::load ? 1 : 0);
  });
  return depths[body.get()];
}

Scheduled apply_map(Function group, const Configuration& configuration,
                    const target::Target& target) {
  if (reads_across_rows(group, tuning::least_transposed_side))
    return {"map", schedule_transpose(std::move(group), target)};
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
  if (dependent_loads(op.body) >= tuning::least_dependent_loads_for_scalars) {
    schedule.unroll(schedule.split(inner, tuning::interleaved_scalars, Tail::peel).inner);
  } else {
    vectorize(schedule, inner, row_lanes(schedule.group(), row, target));
  }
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
