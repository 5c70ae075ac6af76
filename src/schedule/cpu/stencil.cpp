// Reductions whose vectors run along an output axis.

#include "graph/analysis/contraction.h"
#include "schedule/cpu/families.h"
#include "schedule/cpu/split_k.h"
#include "schedule/cpu/stages.h"
#include "target/tuning/cpu_schedules.h"
#include "tensor/strides.h"

namespace anyshape::schedule::cpu {

using tensor::Op;
using tensor::Value;

namespace {

// The axis, other than the vector's, along which outputs lie closest; or −1.
int neighbour_axis(const Op& op) {
  const std::vector<int> axes = stored_axes(op);
  return axes.size() > 2 ? axes[axes.size() - 2] : -1;
}

// Puts the window around `tile`, loops that are unrolled or vectors, and accumulates in registers.
void accumulate_window(Schedule& schedule, Value stage, const std::vector<Loop>& tile) {
  const Op& op = schedule.group()[stage];
  const std::vector<int> taps = graph::long_axes(op.reduction);
  std::vector<Loop> order;
  order.reserve(taps.size() + tile.size());
  for (const int axis : taps) order.push_back(schedule.reduction_axis(stage, axis));
  order.insert(order.end(), tile.begin(), tile.end());
  move_innermost(schedule, order);
  int64_t unrolled = 1;
  for (auto axis = taps.rbegin(); axis != taps.rend() && op.reduction[*axis].is_constant();
       ++axis) {
    unrolled *= op.reduction[*axis].offset();
    if (unrolled > tuning::most_unrolled_taps) break;
    schedule.unroll(schedule.reduction_axis(stage, *axis));
  }
  schedule.rfactor(order[0]);
}

void make_tile(Schedule& schedule, const std::vector<Loop>& tile) {
  for (const Loop loop : tile) schedule.unroll(loop);
  schedule.vectorize(tile.back());
}

std::vector<Configuration> candidates(const tensor::Function& group, const target::Target& target) {
  return with_split_k(group, target, {});
}

Scheduled apply(tensor::Function group, const Configuration& configuration,
                const target::Target& target) {
  if (configuration.split_k > 1) return apply_split_k(std::move(group), configuration, target);
  const Value stage = find_epilogue(group).value().first;
  Schedule schedule(std::move(group));
  const Op& op = schedule.group()[stage];
  const Counted vectors = tile_stencil(schedule, stage, schedule.result(), target);

  // A task takes whole rows of neighbours, or without those a few vectors.
  std::vector<int> axes = stored_axes(op);
  sym::Expr work = sym::product(op.reduction) * op.shape[axes.back()];
  axes.pop_back();
  const bool has_neighbours = neighbour_axis(op) >= 0;
  if (has_neighbours) {
    work *= op.shape[axes.back()];
    axes.pop_back();
  }
  std::vector<Counted> outer;
  outer.reserve(axes.size() + 1);
  for (const int axis : axes) {
    outer.push_back({consumer_loop(schedule, stage, axis, schedule.result()), op.shape[axis]});
  }
  if (has_neighbours) {
    bind_outer_loops(schedule, outer, work);
  } else {
    outer.push_back(vectors);
    schedule.compute_at(
        stage,
        bind_outer_loops(schedule, outer, sym::floor_div(work, sym::max(vectors.iterations, 1))));
  }
  return {"stencil", std::move(schedule)};
}

}  // namespace

const Family stencil_family{candidates, apply};

Counted tile_stencil(Schedule& schedule, Value stage, Value consumer,
                     const target::Target& target) {
  const Op& op = schedule.group()[stage];
  const int along = tensor::innermost_axis(op);
  const int across = neighbour_axis(op);
  int64_t lanes = graph::vector_lanes(target, op.type);
  if (across < 0) {
    lanes *= tuning::stencil_neighbours;
  } else if (sym::product(op.reduction).range().max > tuning::most_taps_for_one_vector &&
             sym::exact_div(op.shape[along], 2 * lanes)) {
    lanes *= 2;
  }
  const Split vectors =
      schedule.split(consumer_loop(schedule, stage, along, consumer), lanes, Tail::peel);
  std::vector<Loop> order{vectors.outer, vectors.inner};
  std::vector<Loop> tile{vectors.inner};
  std::vector<Loop> own{Schedule::axis(stage, along)};
  if (across >= 0) {
    const Split tiles = schedule.split(consumer_loop(schedule, stage, across, consumer),
                                       tuning::stencil_neighbours, Tail::every);
    order = {tiles.outer, vectors.outer, tiles.inner, vectors.inner};
    tile.insert(tile.begin(), tiles.inner);
    own.insert(own.begin(), Schedule::axis(stage, across));
  }
  move_innermost(schedule, order);
  make_tile(schedule, tile);
  if (consumer != stage) {
    schedule.compute_at(stage, vectors.outer);
    make_tile(schedule, own);
  }
  accumulate_window(schedule, stage, consumer == stage ? tile : own);
  return {vectors.outer, sym::ceil_div(op.shape[along], lanes)};
}

}  // namespace anyshape::schedule::cpu
