// Maps, and groups whose stages share rows.

#include <algorithm>
#include <map>

#include "graph/contraction.h"
#include "schedule/cpu/families.h"
#include "schedule/cpu/stages.h"
#include "tensor/strides.h"

namespace anyshape::schedule::cpu {

using tensor::Function;
using tensor::Op;
using tensor::Value;

namespace {

// A row's statistics are one long chain of dependent steps; those of a few rows can overlap.
constexpr int64_t rows_at_a_time = 4;
// A longer row of a map is shared between tasks.
constexpr int64_t longest_row = 8192;

// Whether every access of the map goes on from the end of `inner` as it steps along `outer`.
bool runs_on(const Function& group, const Op& op, int outer, const std::vector<int>& inner) {
  sym::Expr length = 1;
  for (const int axis : inner) length *= op.shape[axis];
  const auto continues = [&](const sym::Expr& position) {
    const auto step = sym::stride_of(position, tensor::output_axis_name(inner.back()));
    return step && sym::stride_of(position, tensor::output_axis_name(outer)) == *step * length;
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

Schedule schedule_map(Function group, const module::Target& target) {
  Schedule schedule(std::move(group));
  const Value result = schedule.result();
  const Op& op = schedule.group()[result];
  std::vector<int> axes = stored_axes(op);
  if (axes.empty()) return schedule;

  std::vector<int> row{axes.back()};
  for (axes.pop_back(); !axes.empty() && runs_on(schedule.group(), op, axes.back(), row);
       axes.pop_back()) {
    row.insert(row.begin(), axes.back());
  }
  std::vector<Loop> row_loops;
  sym::Expr length = 1;
  for (const int axis : row) {
    row_loops.push_back(Schedule::axis(result, axis));
    length *= op.shape[axis];
  }
  Loop inner = schedule.merge(row_loops);
  std::vector<Counted> outer;
  outer.reserve(axes.size() + 1);
  for (const int axis : axes) outer.push_back({Schedule::axis(result, axis), op.shape[axis]});
  if (length.range().max > longest_row && (axes.size() < 2 || row.size() > 1)) {
    const Split pieces = schedule.split(inner, longest_row);
    outer.push_back({pieces.outer, sym::ceil_div(length, longest_row)});
    inner = pieces.inner;
    length = sym::min(length, longest_row);
  }
  vectorize(schedule, inner, map_lanes(op, target));
  bind_outer_loops(schedule, outer, length);
  return schedule;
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
  return axes;
}

}  // namespace

Scheduled schedule_rows(Function group, const module::Target& target) {
  const std::vector<Value> stages = stages_of(group);
  if (stages.size() == 1 && graph::is_elementwise(group.ops.back())) {
    return {"map", schedule_map(std::move(group), target)};
  }
  Schedule schedule(std::move(group));
  const Value result = schedule.result();
  const Op& op = schedule.group()[result];
  std::vector<int> candidates = stored_axes(op);
  if (graph::row_reduction_axis(schedule.group(), op) < 0 && !candidates.empty()) {
    candidates.pop_back();
  }
  std::map<Value, std::vector<int>> row_axes;
  std::vector<Counted> rows;
  for (const int axis : candidates) {
    const auto followed = follow_row_axis(schedule.group(), axis);
    if (!followed || graph::is_packed_contraction(op)) continue;
    rows.push_back({Schedule::axis(result, axis), op.shape[axis]});
    for (const auto& [stage, own] : *followed) row_axes[stage].push_back(own);
  }

  sym::Expr work;
  for (const Value stage : stages) {
    const Op& part = schedule.group()[stage];
    tensor::Shape row = part.shape;
    for (const int axis : row_axes[stage]) row[axis] = 1;
    work += sym::product(row) * sym::product(part.reduction);
    schedule_stage(schedule, stage, target, row_axes[stage]);
  }
  const Loop block = schedule.split(bind_outer_loops(schedule, rows, work), rows_at_a_time).outer;
  for (const Value stage : stages) {
    if (stage == result) continue;
    schedule.compute_at(stage, block);
    schedule.pad_rows(stage);
  }
  return {"rows", std::move(schedule)};
}

}  // namespace anyshape::schedule::cpu
