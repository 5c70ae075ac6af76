// A convolution together with what comes before it (see graph/fuse/strips.h). A task takes a strip
// of image rows through every stage, so that what lies between them never leaves the cache.

#include "schedule/cpu/families.h"
#include "schedule/cpu/stages.h"
#include "target/tuning/cpu_schedules.h"

namespace anyshape::schedule::cpu {

using tensor::Function;
using tensor::Op;
using tensor::Role;
using tensor::Value;

namespace {

/// A map, or a reduction with any epilogue.
struct Layer {
  Value first = 0;
  Value output = 0;
};

std::vector<Layer> layers_of(const Function& group) {
  std::vector<Layer> layers;
  for (const Value stage : stages_of(group)) {
    if (group[stage].role == Role::epilogue) continue;
    layers.push_back(
        {stage, group[stage].role == Role::none ? stage : tensor::epilogue_of(group, stage)});
  }
  return layers;
}

// A convolution's last two axes are those of its images.
int y_axis(const Op& convolution) { return convolution.rank() - 2; }
int x_axis(const Op& convolution) { return convolution.rank() - 1; }

// The axes that count a convolution's images.
std::vector<int> batch_axes(const Op& convolution) {
  std::vector<int> axes = graph::long_axes(convolution.shape);
  std::erase_if(axes, [&](int axis) {
    return axis >= y_axis(convolution) || axis == convolution.vector_axis;
  });
  return axes;
}

std::vector<Configuration> candidates(const Function& group, const target::Target& target) {
  const Value last = tensor::stage_with(group, Role::contraction);
  const Op& op = group[last];
  const sym::Expr rows = op.shape[y_axis(op)];
  const sym::Expr all_rows = count_of(op, batch_axes(op)) * rows;
  sym::Expr elements;
  for (const Layer& layer : layers_of(group)) {
    if (layer.first != last) elements += sym::product(group[layer.output].shape);
  }
  const sym::Expr cached =
      sym::floor_div(tuning::strip_elements(target.machine) * all_rows, sym::max(elements, 1));
  const sym::Expr shared = sym::ceil_div(all_rows, threads() * tuning::strips_per_thread);
  return {{.task_length =
               even_pieces(rows, sym::max(sym::min(cached, shared), tuning::least_strip_rows))}};
}

// Gives a layer its inner loops.
void schedule_layer(Schedule& schedule, const Layer& layer, const target::Target& target) {
  const auto [stage, output] = layer;
  const Op& op = schedule.group()[stage];
  if (op.role == Role::prologue_reduction) {
    tile_stencil(schedule, stage, output, target);
  } else if (stage == output) {
    schedule_stage(schedule, stage, target);
  } else {
    const EpilogueLoops loops =
        tile_epilogue(schedule, stage, consumer_loop(schedule, stage, x_axis(op), output),
                      consumer_loop(schedule, stage, op.vector_axis, output), target);
    schedule.compute_at(stage, loops.tile);
    tile_contraction(schedule, stage, target);
  }
}

Scheduled apply(Function group, const Configuration& configuration, const target::Target& target) {
  const Value last = find_epilogue(group).value().first;
  Schedule schedule(std::move(group));
  const Value result = schedule.result();
  const Op& op = schedule.group()[last];
  const std::vector<Layer> layers = layers_of(schedule.group());
  for (const Layer& layer : layers) schedule_layer(schedule, layer, target);

  const Split strips = schedule.split(consumer_loop(schedule, last, y_axis(op), result),
                                      schedule.parameter(configuration.task_length));
  std::vector<Loop> outer;
  for (const int axis : batch_axes(op))
    outer.push_back(consumer_loop(schedule, last, axis, result));
  outer.push_back(strips.outer);
  const Loop task = schedule.merge(outer);
  move_outermost(schedule, {task, strips.inner});
  schedule.bind_tasks(task);
  for (const Layer& layer : layers) {
    if (layer.output == result) continue;
    schedule.compute_at(layer.output, task);
    schedule.pad_rows(layer.output);
  }
  return {"strips", std::move(schedule)};
}

}  // namespace

const Family strips_family{candidates, apply};

}  // namespace anyshape::schedule::cpu
