#include "schedule/cpu/stages.h"

#include <algorithm>

#include "base/error.h"
#include "graph/contraction.h"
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
// A reduction axis this short costs less unrolled than its loop would.
constexpr int64_t most_unrolled_steps = 7;
// Steps of a register tile in one turn of its loop.
constexpr int64_t steps_at_a_time = 4;
// The longest panel that is read whole, and the pieces of a longer one.
constexpr int64_t uncut_elements = int64_t{16} * 1024;
constexpr int64_t piece_elements = int64_t{12} * 1024;

graph::Contraction contraction_of(const Op& op) {
  auto contraction = graph::match_contraction(op);
  if (!contraction) internal_error("a stage was taken for a contraction");
  return std::move(*contraction);
}

bool is_window(const graph::Contraction& contraction, int reduction_axis) {
  const std::vector<sym::Expr>& indices = contraction.rows->indices;
  return std::any_of(indices.begin(), indices.end(), [&](const sym::Expr& index) {
    return !contraction.row_axes.empty() &&
           sym::depends_on(index, tensor::reduction_axis_name(reduction_axis)) &&
           sym::depends_on(index, tensor::output_axis_name(contraction.row_axes.back()));
  });
}

void move_innermost(Schedule& schedule, const std::vector<Loop>& loops) {
  std::vector<Loop> order = schedule.loops(loops.at(0).stage);
  for (const Loop loop : loops) std::erase(order, loop);
  order.insert(order.end(), loops.begin(), loops.end());
  schedule.reorder(order);
}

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

void move_outermost(Schedule& schedule, std::vector<Loop> loops) {
  for (const Loop loop : schedule.loops(loops.at(0).stage)) {
    if (std::count(loops.begin(), loops.end(), loop) == 0) loops.push_back(loop);
  }
  schedule.reorder(loops);
}

int64_t panel_width_of(const Function& group, Value contraction) {
  return group[contraction_of(group[contraction]).columns->source].shape.back().offset();
}

DepthCut choose_depth_cut(const Op& op, int64_t width) {
  const int64_t most = piece_elements / width;
  if (sym::product(op.reduction).range().max <= uncut_elements / width) return {};
  const std::vector<int> axes = graph::long_axes(op.reduction);
  const sym::Expr& last = op.reduction[axes.back()];
  if (!last.is_constant()) return {most, axes.back()};
  if (last.offset() > most) {
    return {sym::round_up(even_pieces(last, most), steps_at_a_time).offset(), axes.back()};
  }
  DepthCut cut{1};
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    const int64_t extent = op.reduction[*axis].range().max;
    if (!op.reduction[*axis].is_constant() || extent > most / cut.steps) break;
    cut = {cut.steps * extent, *axis};
  }
  // Short pieces would spend their time adding tiles up.
  return cut.steps >= most / 8 ? cut : DepthCut{};
}

TileLoops tile_contraction(Schedule& schedule, Value stage, const module::Target& target,
                           const DepthCut& cut) {
  const Op& op = schedule.group()[stage];
  const graph::Contraction contraction = contraction_of(op);
  const int64_t width = panel_width_of(schedule.group(), stage);
  const Loop row = contraction.row_axes.empty()
                       ? schedule.outermost_unit_loop(stage)
                       : Schedule::axis(stage, contraction.row_axes.back());
  const Split rows = schedule.split(row, graph::tile_rows(target, width), Tail::every);
  const Split columns =
      schedule.split(Schedule::axis(stage, contraction.column_axis), width, Tail::peel);
  const Split vectors = schedule.split(columns.inner, graph::vector_lanes(target, op.type));

  TileLoops loops{columns.outer, rows.outer, {}, 1, 0};
  std::vector<Loop> order;
  for (const int axis : graph::long_axes(op.reduction)) {
    const Loop loop = schedule.reduction_axis(stage, axis);
    (axis < cut.first_axis ? order : loops.reduction).push_back(loop);
    if (axis < cut.first_axis) continue;
    loops.depth *= op.reduction[axis];
    loops.step = loops.step * op.reduction[axis] + tensor::reduction_axis(axis, op.reduction[axis]);
  }
  if (cut.steps > 0 && loops.depth != cut.steps) {
    const Split pieces = schedule.split(loops.reduction.at(0), cut.steps);
    order.push_back(pieces.outer);
    loops.reduction = {pieces.inner};
    loops.depth = cut.steps;
    loops.step = loops.step - schedule.position(pieces.outer) * cut.steps;
  }
  order.insert(order.end(), {columns.outer, rows.outer});
  order.insert(order.end(), loops.reduction.begin(), loops.reduction.end());
  order.insert(order.end(), {rows.inner, vectors.outer, vectors.inner});
  move_innermost(schedule, order);
  // Unrolled steps along a window would share their loads, and so run out of registers.
  const int last = graph::long_axes(op.reduction).back();
  const sym::Expr& steps = op.reduction[last];
  if (!is_window(contraction, last)) {
    if (loops.reduction.size() > 1 && steps.is_constant() &&
        steps.offset() <= most_unrolled_steps) {
      schedule.unroll(loops.reduction.back());
      loops.reduction.pop_back();
    } else {
      const Split turns = schedule.split(loops.reduction.back(), steps_at_a_time, Tail::peel);
      schedule.unroll(turns.inner);
      loops.reduction.back() = turns.outer;
    }
  }
  schedule.rfactor(loops.reduction.at(0));
  schedule.unroll(rows.inner);
  schedule.unroll(vectors.outer);
  schedule.vectorize(vectors.inner);
  return loops;
}

void prefetch_panel(Schedule& schedule, const TileLoops& loops, const sym::Expr& tile,
                    const sym::Expr& tiles, const sym::Expr& distance) {
  const Op& op = schedule.group()[loops.panel.stage];
  const tensor::Scalar panels = contraction_of(op).columns;
  const int64_t width = panel_width_of(schedule.group(), loops.panel.stage);
  const sym::Expr element =
      tensor::linear_index(panels->indices, tensor::strides_of(schedule.group()[panels->source]));
  // A lone tile reads as fast as memory delivers, and a second stream would only slow that down.
  const sym::Expr has_time = schedule.parameter(tiles, 2) - 1;
  const sym::Expr pace =
      schedule.parameter(sym::ceil_div(width, tiles) * has_time + 1, width + 1) - 1;
  for (const int64_t ahead : {int64_t{0}, steps_at_a_time / 2}) {
    schedule.prefetch(loops.reduction.back(), panels->source,
                      element - loops.step * width + has_time * distance +
                          (tile * loops.depth + loops.step + ahead) * pace);
  }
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
