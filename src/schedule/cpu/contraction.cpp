// Matrix products and convolutions. A task is a block of rows by a few panels: each panel stays in
// the nearest caches while the block's tiles pass, and the block in the second while the panels do.

#include "graph/analysis/contraction.h"

#include <algorithm>

#include "graph/select/streams.h"
#include "schedule/cpu/families.h"
#include "schedule/cpu/stages.h"
#include "schedule/cpu/tiles.h"
#include "schedule/restructure.h"
#include "sym/estimate.h"
#include "tensor/strides.h"

namespace anyshape::schedule::cpu {

using tensor::Function;
using tensor::Op;
using tensor::Value;

namespace {

// In one block of rows. Fewer tiles than the least would fetch the panels too often.
constexpr int64_t least_tiles = 16;
constexpr int64_t most_tiles = 32;
constexpr int64_t panels_of_a_cut_sum = 8;
// Multiply-adds: a few microseconds' worth.
constexpr int64_t least_task_steps = int64_t{256} * 1024;
constexpr int64_t tasks_a_thread = 6;
// With a sum this long, the divisions that find each row's pixel do not show.
constexpr double long_sum = 512;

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

/// What one task takes.
struct Blocks {
  sym::Expr tiles;
  sym::Expr panels;
};

Blocks choose_blocks(Schedule& schedule, const Op& op, const ResultLoops& loops, int64_t height,
                     int64_t width, const DepthCut& cut, const target::Machine& machine) {
  // A block of the left operand takes a little under half of the L2 cache.
  const int64_t block_elements = machine.l2_words() * 7 / 16;
  const sym::Expr depth = sym::max(sym::product(op.reduction), 1) * cost_of_step(op);
  const sym::Expr tiles = sym::ceil_div(loops.row_count, height);
  const sym::Expr panels = sym::ceil_div(op.shape[op.vector_axis], width);
  const sym::Expr wanted = threads() * tasks_a_thread;

  // Split M across threads only when there are too few N panels to keep them all busy.
  const sym::Expr cached =
      sym::floor_div(block_elements / height, cut.steps > 0 ? cut.steps : depth);
  const sym::Expr shared = sym::ceil_div(
      tiles, sym::max(sym::ceil_div(wanted, sym::max(panels * loops.outer_iterations, 1)), 1));
  const sym::Expr most = sym::min(sym::min(sym::max(cached, least_tiles), shared), most_tiles);
  Blocks blocks{schedule.parameter(even_pieces(tiles, sym::max(most, 1)), most_tiles)};

  sym::Expr least = sym::ceil_div(least_task_steps, blocks.tiles * height * width * depth);
  if (cut.steps > 0) {
    // A cut sum brings each piece of its rows into cache once for all the panels of a task.
    const sym::Expr units = panels * loops.outer_iterations * sym::ceil_div(tiles, blocks.tiles);
    least = sym::max(least, sym::min(sym::floor_div(units, wanted * 4), panels_of_a_cut_sum));
  }
  blocks.panels = schedule.parameter(even_pieces(panels, sym::max(least, 1)));
  return blocks;
}

// Neighbouring steps may share a byte, so they are unrolled.
void decode_panels(Schedule& schedule, Value stage, const target::Target& target) {
  const Op& op = schedule.group()[stage];
  const Split steps = schedule.split(Schedule::axis(stage, op.rank() - 2), 4, Tail::peel);
  const Split vectors =
      schedule.split(Schedule::axis(stage, op.rank() - 1), graph::vector_lanes(target, op.type));
  schedule.unroll(steps.inner);
  schedule.unroll(vectors.outer);
  schedule.vectorize(vectors.inner);
}

}  // namespace

std::optional<Scheduled> schedule_contraction(Function group, const target::Target& target) {
  const Value first = stages_of(group)[0];
  const bool decodes = graph::is_elementwise(group[first]) && first + 1 < group.size();
  const Value stage = decodes ? first + 1 : first;
  const auto contraction = graph::match_contraction(group[stage]);
  if (!contraction || group[stage].vector_axis < 0) return std::nullopt;
  if (decodes && contraction->columns->source != first) return std::nullopt;
  const auto epilogue = find_epilogue(group);
  if (!epilogue || epilogue->first != stage) return std::nullopt;

  const Value result = group.size() - 1;
  const std::vector<int> row_axes = flat_row_axes(group, group[stage], *contraction);
  ResultLoops loops = sort_loops(group[stage], result, epilogue->second, row_axes);
  flatten_axes(group, stage, row_axes);
  Schedule schedule(std::move(group));
  const Op& op = schedule.group()[stage];

  const int64_t width = panel_width_of(schedule.group(), stage);
  const int64_t height = tile_height(schedule.group(), stage, target);
  const sym::Expr depth = sym::product(op.reduction);
  const DepthCut cut = choose_depth_cut(op, width, target.machine);
  const Blocks blocks = choose_blocks(schedule, op, loops, height, width, cut, target.machine);

  if (loops.rows.empty()) loops.rows = {schedule.outermost_unit_loop(result)};
  const Loop rows = schedule.merge(loops.rows);
  const EpilogueLoops tiles =
      tile_epilogue(schedule, stage, rows, schedule.merge(loops.columns), target);
  const Split tile = schedule.split(tiles.tile, blocks.tiles);
  const Split panel = schedule.split(tiles.panel, blocks.panels);
  loops.outer.insert(loops.outer.end(), {tile.outer, panel.outer});
  const Loop task = schedule.merge(loops.outer);
  move_outermost(schedule, {task, panel.inner, tile.inner});
  schedule.bind_tasks(task);

  schedule.compute_at(stage, cut.steps > 0 ? task : tile.inner);
  const TileLoops inner = tile_contraction(schedule, stage, target, cut);
  if (decodes) {
    schedule.compute_at(first, cut.steps > 0 ? inner.panel : panel.inner);
    decode_panels(schedule, first, target);
  } else if (decodes_in_registers(op) || has_long_steps(op)) {
    prefetch_codes(schedule, inner, target.machine);
  } else if (cut.steps > 0) {
    // After a block's last panel comes the next piece of its first.
    const sym::Expr next =
        sym::select(blocks.panels - 2 - schedule.position(inner.panel), depth,
                    cut.steps / graph::streams_of(op) - (blocks.panels - 1) * depth);
    prefetch_panel(schedule, inner, schedule.position(inner.tile), blocks.tiles, next * width);
  } else if (sym::estimate(depth * op.shape[op.vector_axis]) >
             static_cast<double>(target.machine.l1_words())) {
    // Smaller panels stay in the L1 cache.
    prefetch_panel(schedule, inner, schedule.position(tile.inner), blocks.tiles, depth * width);
  }
  return Scheduled{"contraction", std::move(schedule)};
}

}  // namespace anyshape::schedule::cpu
