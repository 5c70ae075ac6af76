// Batched contractions and what lies between them, as in attention. A task packs the panels of one
// batch entry, then takes a few rows at a time through every stage, so that no stage is ever stored
// for all rows.

#include "graph/analysis/contraction.h"
#include "schedule/cpu/families.h"
#include "schedule/cpu/stages.h"
#include "schedule/cpu/tiles.h"

namespace anyshape::schedule::cpu {

using tensor::Op;
using tensor::Value;

namespace {

// Each task packs again, so short ones are only as many as the threads need.
constexpr int64_t tasks_a_thread = 3;
constexpr int64_t most_tasks_a_thread = 12;
constexpr int64_t rows_worth_packing = 384;
constexpr int64_t most_tiles = 4;

bool is_panels(const Op& op) { return op.vector_axis >= 0 && graph::is_elementwise(op); }

}  // namespace

std::optional<Scheduled> schedule_chain(tensor::Function group, const target::Target& target) {
  const auto epilogue = find_epilogue(group);
  if (!epilogue || !graph::is_permutation(epilogue->second)) return std::nullopt;
  const Value last = epilogue->first;
  const auto contraction = graph::match_contraction(group[last]);
  if (!contraction || !is_panels(group[contraction->columns->source])) return std::nullopt;

  Schedule schedule(std::move(group));
  const Value result = schedule.result();
  const Op& op = schedule.group()[last];
  const auto loop_of = [&](int axis) { return consumer_loop(schedule, last, axis, result); };
  std::vector<int> outer_axes = contraction->batch_axes;
  outer_axes.insert(outer_axes.end(), contraction->row_axes.begin(), contraction->row_axes.end());
  sym::Expr rows = 1;
  Loop row;
  if (contraction->row_axes.empty()) {
    row = schedule.outermost_unit_loop(result);
  } else {
    rows = op.shape[outer_axes.back()];
    row = loop_of(outer_axes.back());
    outer_axes.pop_back();
  }
  std::vector<Loop> outer;
  outer.reserve(outer_axes.size() + 1);
  for (const int axis : outer_axes) outer.push_back(loop_of(axis));

  sym::Expr packed;
  for (const Op& part : schedule.group().ops) {
    if (is_panels(part)) packed += sym::product(part.shape);
  }
  const sym::Expr entries = sym::max(count_of(op, outer_axes), 1);
  // Panels of more elements than this leave the L2 cache, and have to serve more tiles at a time.
  const int64_t cached_panel_elements = target.machine.l2_words() * 3 / 8;
  const sym::Expr height =
      graph::tile_rows(target, panel_width_of(schedule.group(), last)) *
      schedule.parameter(sym::ceil_div(packed, entries * cached_panel_elements), most_tiles);
  const sym::Expr pieces =
      sym::max(sym::ceil_div(threads() * tasks_a_thread, entries),
               sym::min(sym::ceil_div(threads() * most_tasks_a_thread, entries),
                        sym::floor_div(rows, rows_worth_packing)));
  const Split block = schedule.split(row, height);
  const Split piece = schedule.split(
      block.outer,
      schedule.parameter(sym::ceil_div(sym::ceil_div(rows, height), sym::max(pieces, 1))));
  outer.push_back(piece.outer);
  const Loop task = schedule.merge(outer);
  move_outermost(schedule, {task, piece.inner, block.inner});
  schedule.bind_tasks(task);
  vectorize(schedule, loop_of(op.vector_axis), map_lanes(op, target));

  for (const Value stage : stages_of(schedule.group())) {
    if (stage == result) continue;
    const Op& part = schedule.group()[stage];
    schedule.compute_at(stage, is_panels(part) ? task : piece.inner);
    schedule.pad_rows(stage);
    // A statistic has one value a row.
    const std::vector<int> axes = graph::long_axes(part.shape);
    const bool is_statistic = !is_panels(part) && axes.size() < graph::long_axes(op.shape).size();
    schedule_stage(schedule, stage, target, is_statistic ? axes : std::vector<int>{});
  }
  return Scheduled{"chain", std::move(schedule)};
}

}  // namespace anyshape::schedule::cpu
