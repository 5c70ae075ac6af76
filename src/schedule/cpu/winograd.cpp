// Winograd convolutions (see graph/select/winograd.h). A task takes a block of tiles through the
// products and the output transforms, which stay in cache, for some or all of the output channels.

#include "graph/select/winograd.h"

#include <algorithm>

#include "graph/analysis/contraction.h"
#include "schedule/cpu/families.h"
#include "schedule/cpu/stages.h"
#include "schedule/cpu/tiles.h"
#include "sym/estimate.h"
#include "tensor/strides.h"

namespace anyshape::schedule::cpu {

using tensor::Function;
using tensor::Op;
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

void schedule_input_transforms(Schedule& schedule, Value second, int64_t lanes) {
  const Value first = schedule.group()[second].operands[0];
  schedule.compute_at(first, schedule_transform(schedule, second, lanes));
  schedule_transform(schedule, first, lanes);
}

/// The stages of a group that ends a convolution.
struct Stages {
  Value input = -1;  ///< The second transform of the input, if it is in the group.
  Value products = -1;
  Value first_output = -1;
  Value second_output = -1;
  graph::DirectPath direct;
};

std::optional<Stages> find_stages(const Function& group) {
  const auto transform_before = [&](Value stage) {
    const std::vector<Value>& operands = group[stage].operands;
    const auto found = std::ranges::find_if(
        operands, [&](Value operand) { return graph::is_transform(group[operand]); });
    return found == operands.end() ? -1 : *found;
  };
  const Value second = transform_before(group.size() - 1);
  const auto direct = second < 0 ? std::nullopt : graph::direct_path_of(group[second]);
  if (!direct) return std::nullopt;
  const Value first = transform_before(second);
  const Value products = group[first].operands.at(0);
  return Stages{transform_before(products), products, first, second, *direct};
}

// Few tiles take this path, so its code is kept small: one register tile for a row of outputs.
void schedule_direct_sums(Schedule& schedule, const graph::DirectPath& path, Loop tile) {
  const Function& group = schedule.group();
  schedule.compute_at(path.sums, tile);
  schedule.compute_if(path.sums, path.condition);
  schedule.compute_whole(path.sums, 1);
  schedule.compute_whole(path.sums, 2);
  const Split panels =
      schedule.split(Schedule::axis(path.sums, channel_axis), panel_width_of(group, path.sums));
  const std::vector<Loop> steps = reduction_loops(schedule, path.sums);
  std::vector<Loop> order{panels.outer, Schedule::axis(path.sums, 1)};
  order.insert(order.end(), steps.begin(), steps.end());
  order.insert(order.end(), {Schedule::axis(path.sums, 2), panels.inner});
  move_innermost(schedule, order);
  schedule.unroll(Schedule::axis(path.sums, 2));
  schedule.vectorize(panels.inner);
  schedule.rfactor(steps[0]);
}

// The flag of a tile and its statistics, each of which takes a row of pixels as one vector.
void schedule_flag(Schedule& schedule, Value flag, Loop tile) {
  if (schedule.group()[flag].kind != tensor::OpKind::compute) return;
  schedule.compute_at(flag, tile);
  for (const Value statistic : schedule.group()[flag].operands) {
    if (schedule.group()[statistic].kind != tensor::OpKind::compute) continue;
    schedule.compute_at(statistic, tile);
    const Loop row = schedule.split(schedule.reduction_axis(statistic, 1), statistic_lanes).inner;
    schedule.vectorize(row);
    schedule.rfactor(schedule.reduction_axis(statistic, 0), {row});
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
      const Split halves = schedule.split(loop, side);
      (sym::depends_on(indices[1], name) ? loops.y : loops.x) = halves.inner;
      loop = halves.outer;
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

void schedule_products_and_output(Schedule& schedule, const Stages& stages,
                                  const target::Target& target, int64_t lanes) {
  const bool has_input = stages.input >= 0;
  const Value products = stages.products;
  const tensor::Shape shape = schedule.group()[products].shape;
  const int64_t width = panel_width_of(schedule.group(), products);
  const int64_t height = graph::tile_rows(target, width);
  const sym::Expr points = shape[1] * shape[2];
  const sym::Expr tiles = sym::ceil_div(shape[tile_axis], height);
  const sym::Expr panels = sym::ceil_div(shape[channel_axis], width);

  // The products of one task take a quarter of the L2 cache.
  const int64_t block_elements = target.machine.l2_words() / 4;
  // With its input transform inside, a task has all the channels and few tiles. Otherwise it has
  // many tiles, since the weights come from memory, and as few channels as that leaves room for.
  const sym::Expr room = sym::floor_div(block_elements / (height * width), points);
  const sym::Expr most_tiles =
      has_input ? sym::min(sym::max(sym::floor_div(room, sym::max(panels, 1)), 2),
                           sym::ceil_div(tiles, threads() * 4))
                : room;
  const sym::Expr block_tiles = schedule.parameter(even_pieces(tiles, sym::max(most_tiles, 1)));
  const sym::Expr block_panels = has_input ? sym::max(panels, 1) : 1;

  const OutputLoops output = split_output(schedule, stages.second_output);
  const Split tile = schedule.split(output.tile, block_tiles * height);
  const Split channel = schedule.split(output.channel, block_panels * width);
  const Split vectors = schedule.split(channel.inner, lanes, Tail::peel);
  const Loop task = schedule.merge({tile.outer, channel.outer});
  schedule.reorder({task, tile.inner, vectors.outer, output.y, output.x, vectors.inner});
  schedule.bind_tasks(task);
  schedule.vectorize(vectors.inner);
  for (const Value transform : {stages.first_output, stages.second_output}) {
    schedule.compute_at(transform, vectors.outer);
    schedule_transform(schedule, transform, lanes);
  }
  schedule_flag(schedule, stages.direct.condition->source, tile.inner);
  schedule_direct_sums(schedule, stages.direct, tile.inner);

  schedule.compute_at(products, task);
  schedule.pad_rows(products);
  const TileLoops loops = tile_contraction(schedule, products, target);
  const Op& weights = schedule.group()[schedule.group()[products].operands.at(1)];
  prefetch_panel(schedule, loops, schedule.position(loops.tile), block_tiles,
                 tensor::strides_of(weights)[has_input ? 2 : 1]);
  if (has_input) {
    schedule.compute_at(stages.input, task);
    schedule.pad_rows(stages.input);
    schedule_input_transforms(schedule, stages.input, lanes);
  }
}

}  // namespace

std::optional<Scheduled> schedule_winograd(const Function& group, const target::Target& target) {
  const std::optional<Stages> stages = find_stages(group);
  const bool is_input_alone = stages_of(group).size() == 2 && graph::is_transform(group.ops.back());
  if (!stages && !is_input_alone) return std::nullopt;

  Schedule schedule(group);
  const int64_t lanes = 2 * int64_t{graph::vector_lanes(target, DType::f32)};
  if (!stages) {
    const tensor::Shape& shape = group.ops.back().shape;
    schedule_input_transforms(schedule, schedule.result(), lanes);
    std::vector<Counted> tiles;
    if (shape[tile_axis] != 1) {
      tiles.push_back({Schedule::axis(schedule.result(), tile_axis), shape[tile_axis]});
    }
    bind_outer_loops(schedule, tiles, shape[1] * shape[2] * shape[channel_axis]);
  } else {
    schedule_products_and_output(schedule, *stages, target, lanes);
  }
  return Scheduled{"winograd", std::move(schedule)};
}

}  // namespace anyshape::schedule::cpu
