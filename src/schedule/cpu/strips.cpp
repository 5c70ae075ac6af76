// A convolution together with what comes before it (see graph/fuse/strips.h). A task takes a strip
// of image rows through every stage, so that what lies between them never leaves the cache.

#include "graph/fuse/strips.h"

#include "graph/analysis/contraction.h"
#include "schedule/cpu/families.h"
#include "schedule/cpu/stages.h"
#include "schedule/cpu/tiles.h"

namespace anyshape::schedule::cpu {

using tensor::Function;
using tensor::Op;
using tensor::Value;

namespace {

constexpr int64_t tasks_a_thread = 4;

// The reduction that the elementwise `stage` finishes, or −1.
Value finished_reduction(const Function& group, Value stage) {
  for (const Value operand : group[stage].operands) {
    if (group[operand].reducer == tensor::Reducer::none) continue;
    const auto runs = graph::match_runs(group, group[stage], operand);
    if (runs && graph::is_permutation(*runs)) return operand;
  }
  return -1;
}

// The inner loops of `stage`, and all those of the reduction that it finishes. Gives that, or −1.
Value schedule_layer(Schedule& schedule, Value stage, const target::Target& target) {
  const Function& group = schedule.group();
  const Value reduction = finished_reduction(group, stage);
  if (reduction >= 0 && graph::is_packed_contraction(group[reduction])) {
    const Op& op = group[reduction];
    const EpilogueLoops loops =
        tile_epilogue(schedule, reduction, consumer_loop(schedule, reduction, op.rank() - 1, stage),
                      consumer_loop(schedule, reduction, op.vector_axis, stage), target);
    schedule.compute_at(reduction, loops.tile);
    tile_contraction(schedule, reduction, target);
  } else if (reduction >= 0) {
    tile_stencil(schedule, reduction, stage, target);
  } else if (graph::is_stencil(group, group[stage])) {
    tile_stencil(schedule, stage, stage, target);
  } else {
    schedule_stage(schedule, stage, target);
  }
  return reduction;
}

}  // namespace

std::optional<Scheduled> schedule_strips(Function group, const target::Target& target) {
  const auto epilogue = find_epilogue(group);
  if (!epilogue || !graph::is_permutation(epilogue->second)) return std::nullopt;
  const Value last = epilogue->first;
  const std::vector<Value> stages = stages_of(group);
  if (last == stages[0] || !graph::has_strips(group[last])) return std::nullopt;

  Schedule schedule(std::move(group));
  const Value result = schedule.result();
  const Op& op = schedule.group()[last];
  const int y = op.rank() - 2;
  std::vector<Loop> outer;
  sym::Expr images = 1;
  for (const int axis : graph::long_axes(op.shape)) {
    if (axis >= y || axis == op.vector_axis) continue;
    outer.push_back(consumer_loop(schedule, last, axis, result));
    images *= op.shape[axis];
  }

  std::vector<Value> layers;
  sym::Expr elements;
  Value finished = schedule_layer(schedule, result, target);
  for (Value stage = result - 1; stage >= stages[0]; --stage) {
    if (stage == finished) continue;
    finished = schedule_layer(schedule, stage, target);
    layers.push_back(stage);
    elements += sym::product(schedule.group()[stage].shape);
  }

  const sym::Expr rows = op.shape[y];
  // All stages of one strip share half of the L2 cache.
  const int64_t strip_elements = target.machine.l2_words() / 2;
  const sym::Expr cached = sym::floor_div(strip_elements * images * rows, sym::max(elements, 1));
  const sym::Expr shared = sym::ceil_div(images * rows, threads() * tasks_a_thread);
  const Split strips =
      schedule.split(consumer_loop(schedule, last, y, result),
                     schedule.parameter(even_pieces(rows, sym::max(sym::min(cached, shared), 2))));
  outer.push_back(strips.outer);
  const Loop task = schedule.merge(outer);
  move_outermost(schedule, {task, strips.inner});
  schedule.bind_tasks(task);
  for (const Value stage : layers) {
    schedule.compute_at(stage, task);
    schedule.pad_rows(stage);
  }
  return Scheduled{"strips", std::move(schedule)};
}

}  // namespace anyshape::schedule::cpu
