// Winograd convolutions (see graph/select/winograd.h). A task takes a block of tiles through the
// products and the output transforms, which stay in cache, for some or all of the output channels.

#include <algorithm>

#include "graph/analysis/contraction.h"
#include "schedule/cpu/families.h"
#include "schedule/cpu/stages.h"
#include "sym/estimate.h"
#include "target/tuning/cpu_schedules.h"
#include "tensor/strides.h"
#include "tensor/tile.h"

namespace anyshape::schedule::cpu {

using tensor::Function;
using tensor::Op;
using tensor::Role;
using tensor::stage_with;
using tensor::Value;

namespace {

// The axes of a transform and of the products.
constexpr int tile_axis = 0;
constexpr int channel_axis = 3;

// A power of two that holds a row of the largest tile's input.
constexpr int64_t statistic_lanes = 8;

// Unrolls the axis that the transform works along, so that its positions share their loads.
// Gives the loop over vectors of channels.
Loop schedule_transform(Schedule& schedule, Value stage, int64_t lanes) {
  const Op& op = schedule.group()[stage];
  const int along = graph::plain_axis(op.body->indices[0], op);
  const Split channels = schedule.split(Schedule::axis(stage, channel_axis), lanes, Tail::peel);
  schedule.reorder({channels.outer, Schedule::axis(stage, 3 - along), Schedule::axis(stage, along),
                    channels.inner});
  schedule.unroll(Schedule::axis(stage, along));
  schedule.vectorize(channels.inner);
  schedule.compute_whole(stage, 1);
  schedule.compute_whole(stage, 2);
  return channels.outer;
}

// Two registers, whose chains of operations then overlap.
int64_t transform_lanes(const target::Target& target) {
  return 2 * int64_t{graph::vector_lanes(target, DType::f32)};
}

void schedule_input_transforms(Schedule& schedule, int64_t lanes) {
  const Value first = stage_with(schedule.group(), Role::first_input_transform);
  const Value second = stage_with(schedule.group(), Role::second_input_transform);
  schedule.compute_at(first, schedule_transform(schedule, second, lanes));
  schedule_transform(schedule, first, lanes);
}

// Few tiles take this path, so its code is kept small: one register tile for a row of outputs.
void schedule_direct_sums(Schedule& schedule, Loop tile, const target::Target& target) {
  const Function& group = schedule.group();
  const Value sums = stage_with(group, Role::direct_sums);
  // The last transform selects the sums by the tile's flag, which is the only bool that it loads.
  const std::vector<tensor::Scalar> loads =
      tensor::loads_in(group[stage_with(group, Role::second_output_transform)].body);
  const tensor::Scalar flag = *std::ranges::find_if(
      loads, [](const tensor::Scalar& load) { return load->type == DType::boolean; });
  schedule.compute_at(sums, tile);
  schedule.compute_if(sums, flag);
  schedule.compute_whole(sums, 1);
  schedule.compute_whole(sums, 2);
  const Split panels =
      schedule.split(Schedule::axis(sums, channel_axis), panel_width_of(group, sums));
  const std::vector<Loop> reduction = reduction_loops(schedule, sums);
  std::vector<Loop> order{panels.outer, Schedule::axis(sums, 1)};
  order.insert(order.end(), reduction.begin(), reduction.end());
  move_innermost(schedule, order);
  schedule.tensorize(Schedule::axis(sums, 2), panels.inner, reduction.back(),
                     tensor::thread_tile_operation(group[sums].body, target), target);
}

// The flag of a tile and its statistics, each of which takes a row of pixels as one vector.
void schedule_flag(Schedule& schedule, Loop tile) {
  for (const Value stage : stages_of(schedule.group())) {
    const Role role = schedule.group()[stage].role;
    if (role == Role::tile_flag || role == Role::statistic) schedule.compute_at(stage, tile);
    if (role != Role::statistic) continue;
    const Loop row = schedule.split(schedule.reduction_axis(stage, 1), statistic_lanes).inner;
    schedule.vectorize(row);
    schedule.rfactor(schedule.reduction_axis(stage, 0), {row});
  }
}

/// The result's loops, split as its load of the last transform takes them apart.
struct OutputLoops {
  Loop tile;
  Loop y;
  Loop x;
  Loop channel;
};

OutputLoops split_output(Schedule& schedule, Value transform) {
  const Value result = schedule.result();
  const Op& op = schedule.group()[result];
  const std::vector<sym::Expr> indices = graph::loads_of(op, transform).at(0)->indices;
  const sym::Expr side = schedule.group()[transform].shape[1];
  OutputLoops loops;
  std::vector<std::pair<double, Loop>> grid;
  const sym::Substitution origin = tensor::at_indices(tensor::Shape(op.rank(), 0));
  for (const int axis : graph::long_axes(op.shape)) {
    const std::string name = tensor::output_axis_name(axis);
    Loop loop = Schedule::axis(result, axis);
    sym::Substitution next = origin;
    next[name] = 1;
    if (sym::depends_on(indices[channel_axis], name)) {
      loops.channel = loop;
      continue;
    }
    if (sym::depends_on(indices[1], name) || sym::depends_on(indices[2], name)) {
      const Split pixels = schedule.split(loop, side);
      (sym::depends_on(indices[1], name) ? loops.y : loops.x) = pixels.inner;
      loop = pixels.outer;
      next[name] = side;
    }
    grid.emplace_back(sym::estimate(sym::substitute(indices[tile_axis], next)), loop);
  }
  std::stable_sort(grid.begin(), grid.end(),
                   [](const auto& a, const auto& b) { return a.first > b.first; });
  std::vector<Loop> order;
  order.reserve(grid.size());
  for (const auto& [stride, loop] : grid) order.push_back(loop);
  loops.tile = schedule.merge(order);
  return loops;
}

std::vector<Configuration> candidates(const Function& group, const target::Target& target) {
  const Value products = stage_with(group, Role::contraction);
  const tensor::Shape& shape = group[products].shape;
  const int64_t width = panel_width_of(group, products);
  const int64_t height = tile_height(group, products, target);
  const sym::Expr tiles = sym::ceil_div(shape[tile_axis], height);
  const sym::Expr panels = sym::max(sym::ceil_div(shape[channel_axis], width), 1);
  // The register tiles of products that fit in the cache, at all positions of a Winograd tile.
  const sym::Expr room = sym::floor_div(
      tuning::winograd_block_elements(target.machine) / (height * width), shape[1] * shape[2]);

  // Without the input transforms the weights are large, and come from memory. So a task takes one
  // panel through as many tiles as there is room for.
  if (tensor::find_stage(group, Role::second_input_transform) < 0) {
    return {{.task_length = even_pieces(tiles, sym::max(room, 1))}};
  }
  // With them it takes all the panels, so that no tile of the input is transformed twice.
  const sym::Expr most_tiles =
      sym::min(sym::max(sym::floor_div(room, panels), tuning::winograd_least_block_tiles),
               sym::ceil_div(tiles, threads() * tuning::winograd_tasks_per_thread));
  return {{.task_length = even_pieces(tiles, sym::max(most_tiles, 1)), .task_panels = panels}};
}

Scheduled apply(Function group, const Configuration& configuration, const target::Target& target) {
  const Value input = tensor::find_stage(group, Role::second_input_transform);
  const Value products = stage_with(group, Role::contraction);
  const Value first_output = stage_with(group, Role::first_output_transform);
  const Value second_output = stage_with(group, Role::second_output_transform);
  const int64_t lanes = transform_lanes(target);
  const int64_t width = panel_width_of(group, products);
  const int64_t height = tile_height(group, products, target);
  Schedule schedule(std::move(group));
  const sym::Expr block_tiles = schedule.parameter(configuration.task_length);

  const OutputLoops output = split_output(schedule, second_output);
  const Split tile = schedule.split(output.tile, block_tiles * height);
  const Split channel = schedule.split(output.channel, configuration.task_panels * width);
  const Split vectors = schedule.split(channel.inner, lanes, Tail::peel);
  const Loop task = schedule.merge({tile.outer, channel.outer});
  schedule.reorder({task, tile.inner, vectors.outer, output.y, output.x, vectors.inner});
  schedule.bind_tasks(task);
  schedule.vectorize(vectors.inner);
  for (const Value transform : {first_output, second_output}) {
    schedule.compute_at(transform, vectors.outer);
    schedule_transform(schedule, transform, lanes);
  }
  if (tensor::find_stage(schedule.group(), Role::direct_sums) >= 0) {
    schedule_flag(schedule, tile.inner);
    schedule_direct_sums(schedule, tile.inner, target);
  }

  schedule.compute_at(products, task);
  schedule.pad_rows(products);
  const TileLoops loops = tile_contraction(schedule, products, target);
  const Op& weights = schedule.group()[schedule.group()[products].operands.at(1)];
  prefetch_panel(schedule, loops, schedule.position(loops.tile), block_tiles,
                 tensor::strides_of(weights)[input >= 0 ? 2 : 1]);
  if (input >= 0) {
    schedule.compute_at(input, task);
    schedule.pad_rows(input);
    schedule_input_transforms(schedule, lanes);
  }
  return {"winograd", std::move(schedule)};
}

std::vector<Configuration> input_candidates(const Function& /*group*/,
                                            const target::Target& /*target*/) {
  return {Configuration()};
}

Scheduled apply_input(Function group, const Configuration& /*configuration*/,
                      const target::Target& target) {
  Schedule schedule(std::move(group));
  const tensor::Shape& shape = schedule.group()[schedule.result()].shape;
  schedule_input_transforms(schedule, transform_lanes(target));
  std::vector<Counted> tiles;
  if (shape[tile_axis] != 1) {
    tiles.push_back({Schedule::axis(schedule.result(), tile_axis), shape[tile_axis]});
  }
  bind_outer_loops(schedule, tiles, shape[1] * shape[2] * shape[channel_axis]);
  return {"winograd", std::move(schedule)};
}

}  // namespace

const Family winograd_family{candidates, apply};
const Family winograd_input_family{input_candidates, apply_input};

}  // namespace anyshape::schedule::cpu
