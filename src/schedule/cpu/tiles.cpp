#include "schedule/cpu/tiles.h"

#include <algorithm>
#include <set>
#include <string>

#include "base/error.h"
#include "graph/analysis/contraction.h"
#include "graph/select/streams.h"
#include "schedule/cpu/stages.h"
#include "tensor/strides.h"
#include "tensor/tile.h"

namespace anyshape::schedule::cpu {

using tensor::Function;
using tensor::Op;
using tensor::Value;

namespace {

constexpr int64_t short_sum = 128;
constexpr int small_epilogue = 16;
// A reduction axis this short costs less unrolled than its loop would.
constexpr int64_t most_unrolled_steps = 7;
// Steps of a register tile in one iteration of its loop.
constexpr int64_t steps_at_a_time = 4;
// The codes of a step, and any scales, stay in registers while these rows pass, and leave no room.
constexpr int64_t rows_beside_codes = 4;
// Narrow panels are fetched this far ahead, a cache line at a time.
constexpr int64_t iterations_ahead = 16;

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

}  // namespace

int64_t panel_width_of(const Function& group, Value contraction) {
  return group[contraction_of(group[contraction]).columns->source].shape.back().offset();
}

int64_t tile_height(const Function& group, Value contraction, const target::Target& target) {
  const Op& op = group[contraction];
  if (decodes_in_registers(op) || has_long_steps(op)) return rows_beside_codes;
  return graph::tile_rows(target, panel_width_of(group, contraction));
}

bool decodes_in_registers(const Op& op) {
  return op.type == DType::f32 && !graph::is_product_of_loads(op);
}

int64_t cost_of_step(const Op& op) {
  int64_t cost = 0;
  tensor::visit(op.body, [&](const tensor::Scalar& node) {
    if (node->op != tensor::ScalarOp::tile) return;
    cost += int64_t{tensor::applications_of(*node)} * tensor::tile_operation_of(*node).cost;
  });
  return std::max<int64_t>(cost, 1);
}

bool has_long_steps(const Op& op) { return cost_of_step(op) > 1; }

DepthCut choose_depth_cut(const Op& op, int64_t width, const target::Machine& machine) {
  // The longest panel that is read whole, and the pieces of a longer one.
  const int64_t uncut_elements = machine.l2_words() / 8;
  const int64_t piece_elements = uncut_elements * 3 / 4;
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

TileLoops tile_contraction(Schedule& schedule, Value stage, const target::Target& target,
                           const DepthCut& cut) {
  const Op& op = schedule.group()[stage];
  const graph::Contraction contraction = contraction_of(op);
  const int64_t width = panel_width_of(schedule.group(), stage);
  const Loop row = contraction.row_axes.empty()
                       ? schedule.outermost_unit_loop(stage)
                       : Schedule::axis(stage, contraction.row_axes.back());
  const Split rows = schedule.split(row, tile_height(schedule.group(), stage, target), Tail::every);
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
  if (!is_window(contraction, last) && !has_long_steps(op)) {
    if (loops.reduction.size() > 1 && steps.is_constant() &&
        steps.offset() <= most_unrolled_steps) {
      schedule.unroll(loops.reduction.back());
      loops.reduction.pop_back();
    } else {
      const Split iterations = schedule.split(loops.reduction.back(), steps_at_a_time, Tail::peel);
      schedule.unroll(iterations.inner);
      loops.reduction.back() = iterations.outer;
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
  const int64_t streams = graph::streams_of(op);
  const auto in_stream = [&](const sym::Expr& steps) { return sym::floor_div(steps, streams); };
  const sym::Expr next = element - in_stream(loops.step) * width + has_time * distance +
                         (tile * in_stream(loops.depth) + in_stream(loops.step)) * pace;
  // An iteration fetches two lines: one of each stream, or two of the only one.
  const sym::Expr apart =
      streams > 1 ? in_stream(op.reduction[0]) * width : pace * (steps_at_a_time / 2);
  schedule.prefetch(loops.reduction.back(), panels->source, next);
  schedule.prefetch(loops.reduction.back(), panels->source, next + apart);
}

void prefetch_codes(Schedule& schedule, const TileLoops& loops, const target::Machine& machine) {
  const Op& op = schedule.group()[loops.panel.stage];
  const std::string step = tensor::reduction_axis_name(static_cast<int>(op.reduction.size()) - 1);
  const int64_t steps_per_iteration = has_long_steps(op) ? 1 : steps_at_a_time;
  std::set<Value> seen;
  for (const tensor::Scalar& load : tensor::loads_in(op.body)) {
    if (!graph::uses_axis(load, op.vector_axis) || !seen.insert(load->source).second) continue;
    const sym::Expr element =
        tensor::linear_index(load->indices, tensor::strides_of(schedule.group()[load->source]));
    const sym::Expr iteration = sym::substitute(element, {{step, steps_per_iteration}}) -
                                sym::substitute(element, {{step, 0}});
    const int64_t size = size_of(load->type);
    for (int64_t offset = 0; offset < iteration.constant().value_or(0);
         offset += machine.cache_line_bytes / size) {
      schedule.prefetch(loops.reduction.back(), load->source,
                        element + iteration * iterations_ahead + offset);
    }
  }
}

EpilogueLoops tile_epilogue(Schedule& schedule, Value stage, Loop rows, Loop columns,
                            const target::Target& target) {
  const Op& op = schedule.group()[stage];
  const int64_t width = panel_width_of(schedule.group(), stage);
  // After a short sum, a trip through memory to the epilogue would show. It is then generated for
  // each height of tile, so it has to be small.
  const bool in_registers = sym::product(op.reduction).range().max <= short_sum &&
                            !has_long_steps(op) &&
                            graph::count_nodes(schedule.group()[rows.stage].body) <= small_epilogue;
  const Split row = schedule.split(rows, tile_height(schedule.group(), stage, target),
                                   in_registers ? Tail::every : Tail::guard);
  const Split column = schedule.split(columns, width, Tail::peel);
  const Split vectors = schedule.split(column.inner, graph::vector_lanes(target, op.type));
  move_innermost(schedule, {column.outer, row.outer, row.inner, vectors.outer, vectors.inner});
  if (in_registers) schedule.unroll(row.inner);
  schedule.unroll(vectors.outer);
  schedule.vectorize(vectors.inner);
  return {column.outer, row.outer};
}

}  // namespace anyshape::schedule::cpu
