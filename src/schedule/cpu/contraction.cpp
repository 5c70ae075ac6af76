// Matrix products and convolutions. A task is a block of rows by a few panels: each panel stays in
// the nearest caches while the block's tiles pass, and the block in the second while the panels do.

#include "graph/contraction.h"

#include <algorithm>

#include "schedule/cpu/families.h"
#include "schedule/cpu/stages.h"
#include "schedule/restructure.h"
#include "sym/estimate.h"
#include "tensor/strides.h"

namespace anyshape::schedule::cpu {

using tensor::Function;
using tensor::Op;
using tensor::Value;

namespace {

// Of the left operand in one block, and of the result.
constexpr int64_t block_elements = 56 * 1024;
// Multiply-adds: a few microseconds' worth.
constexpr int64_t least_task_steps = 256 * 1024;
constexpr int64_t tasks_a_thread = 6;
// With a sum this long, the divisions that find each row's pixel do not show.
constexpr double long_sum = 128;
// Panels that are this small between them are in cache anyway.
constexpr double cached_elements = 8 * 1024;

// The row axes that count as one: all, unless each row's address would cost divisions that show.
std::vector<int> flat_row_axes(const Function& group, const Op& op,
                               const graph::Contraction& contraction) {
  const std::vector<int>& axes = contraction.row_axes;
  if (axes.size() < 2 || sym::estimate(sym::product(op.reduction)) >= long_sum) return axes;
  const sym::Expr position = tensor::linear_index(
      contraction.rows->indices, tensor::strides_of(group[contraction.rows->source]));
  auto first = axes.end() - 1;
  for (; first != axes.begin() && contraction.rows->guards.empty(); --first) {
    const auto inner = sym::stride_of(position, tensor::output_axis_name(*first));
    const auto outer = sym::stride_of(position, tensor::output_axis_name(*(first - 1)));
    if (!inner || outer != *inner * op.shape[*first]) break;
  }
  return {first, axes.end()};
}

/// The result's loops, sorted by the contraction's axes that they count through.
struct ResultLoops {
  std::vector<Loop> outer;
  std::vector<Loop> rows;
  std::vector<Loop> columns;
  sym::Expr outer_turns = 1;
  sym::Expr row_count = 1;
};

ResultLoops sort_loops(const Op& op, Value result, const graph::AxisRuns& runs,
                       const std::vector<int>& row_axes) {
  ResultLoops loops;
  for (int axis = 0; axis < op.rank(); ++axis) {
    const bool is_row = std::count(row_axes.begin(), row_axes.end(), axis) > 0;
    std::vector<Loop>& list = is_row ? loops.rows : loops.outer;
    if (axis != op.vector_axis) (is_row ? loops.row_count : loops.outer_turns) *= op.shape[axis];
    for (const int own : runs[axis]) {
      (axis == op.vector_axis ? loops.columns : list).push_back(Schedule::axis(result, own));
    }
  }
  return loops;
}

}  // namespace

std::optional<Scheduled> schedule_contraction(Function group, const module::Target& target) {
  const Value stage = stages_of(group)[0];
  const auto contraction = graph::match_contraction(group[stage]);
  if (!contraction || group[stage].vector_axis < 0) return std::nullopt;
  const auto epilogue = find_epilogue(group);
  if (!epilogue || epilogue->first != stage) return std::nullopt;

  const Value result = group.size() - 1;
  const std::vector<int> row_axes = flat_row_axes(group, group[stage], *contraction);
  ResultLoops loops = sort_loops(group[stage], result, epilogue->second, row_axes);
  flatten_axes(group, stage, row_axes);
  Schedule schedule(std::move(group));
  const Op& op = schedule.group()[stage];

  const int64_t width = panel_width_of(schedule.group(), stage);
  const int64_t height = graph::tile_rows(target, width);
  const sym::Expr depth = sym::max(sym::product(op.reduction), 1);
  const sym::Expr columns = op.shape[op.vector_axis];
  const sym::Expr tiles = sym::ceil_div(loops.row_count, height);
  const sym::Expr panels = sym::ceil_div(columns, width);

  // Rows are shared between threads only as far as the panels do not go round.
  const sym::Expr wanted = threads() * tasks_a_thread;
  const sym::Expr cached = sym::max(sym::floor_div(block_elements / height, depth), 16);
  const sym::Expr shared =
      sym::ceil_div(tiles, sym::ceil_div(wanted, sym::max(panels * loops.outer_turns, 1)));
  const sym::Expr block_tiles =
      schedule.parameter(even_pieces(tiles, sym::max(sym::min(sym::min(cached, shared), 32), 1)));
  const sym::Expr block_panels = schedule.parameter(even_pieces(
      panels, sym::max(sym::ceil_div(least_task_steps, block_tiles * height * width * depth), 1)));

  if (loops.rows.empty()) loops.rows = {schedule.outermost_unit_loop(result)};
  const Split row = schedule.split(schedule.merge(loops.rows), height);
  const Split column = schedule.split(schedule.merge(loops.columns), width, Tail::peel);
  const Split tile = schedule.split(row.outer, block_tiles);
  const Split panel = schedule.split(column.outer, block_panels);
  loops.outer.insert(loops.outer.end(), {tile.outer, panel.outer});
  const Loop task = schedule.merge(loops.outer);
  const Split vectors = schedule.split(column.inner, graph::vector_lanes(target, op.type));
  schedule.reorder({task, panel.inner, tile.inner, row.inner, vectors.outer, vectors.inner});
  schedule.bind_tasks(task);
  schedule.unroll(vectors.outer);
  schedule.vectorize(vectors.inner);

  schedule.compute_at(stage, tile.inner);
  const TileLoops inner = tile_contraction(schedule, stage, target);
  if (sym::estimate(depth * columns) > cached_elements) {
    prefetch_panel(schedule, inner, schedule.position(tile.inner), block_tiles, depth * width);
  }
  return Scheduled{"contraction", std::move(schedule)};
}

}  // namespace anyshape::schedule::cpu
