// Reductions whose vectors run along an output axis.

#include "graph/contraction.h"
#include "schedule/cpu/families.h"
#include "schedule/cpu/stages.h"
#include "tensor/strides.h"

namespace anyshape::schedule::cpu {

using tensor::Op;
using tensor::Value;

namespace {

// Neighbouring outputs that are computed together share loads, and hide each other's latency.
constexpr int64_t neighbours = 4;
constexpr int64_t most_unrolled_taps = 9;

// The axis, other than the vector's, along which outputs lie closest; or −1.
int neighbour_axis(const Op& op) {
  std::vector<int> order = tensor::axis_order(op.shape, tensor::strides_of(op));
  std::erase_if(order, [&](int axis) { return op.shape[axis] == 1; });
  return order.size() > 2 ? order[order.size() - 2] : -1;
}

void schedule_accumulators(Schedule& schedule, Value stage, int across) {
  const Op& op = schedule.group()[stage];
  const int along = tensor::innermost_axis(op);
  std::vector<Loop> order;
  for (const int axis : graph::long_axes(op.shape)) {
    if (axis != along && axis != across) order.push_back(Schedule::axis(stage, axis));
  }
  const std::vector<int> taps = graph::long_axes(op.reduction);
  for (const int axis : taps) order.push_back(schedule.reduction_axis(stage, axis));
  int64_t unrolled = 1;
  for (auto axis = taps.rbegin(); axis != taps.rend() && op.reduction[*axis].is_constant();
       ++axis) {
    unrolled *= op.reduction[*axis].offset();
    if (unrolled > most_unrolled_taps) break;
    schedule.unroll(schedule.reduction_axis(stage, *axis));
  }
  if (across >= 0) {
    order.push_back(Schedule::axis(stage, across));
    schedule.unroll(order.back());
  }
  order.push_back(Schedule::axis(stage, along));
  schedule.vectorize(order.back());
  schedule.reorder(order);
  schedule.rfactor(schedule.reduction_axis(stage, taps.at(0)));
}

}  // namespace

std::optional<Scheduled> schedule_stencil(tensor::Function group, const module::Target& target) {
  const std::vector<Value> stages = stages_of(group);
  const Op& first = group[stages[0]];
  if (graph::long_axes(first.reduction).empty() || graph::row_reduction_axis(group, first) >= 0 ||
      sym::product(first.shape) == 0) {
    return std::nullopt;
  }
  const auto epilogue = find_epilogue(group);
  if (!epilogue || epilogue->first != stages[0] || !graph::is_permutation(epilogue->second)) {
    return std::nullopt;
  }
  const auto& [stage, runs] = *epilogue;
  Schedule schedule(std::move(group));
  const Value result = schedule.result();
  const Op& op = schedule.group()[stage];
  const int along = tensor::innermost_axis(op);
  const int across = neighbour_axis(op);
  const auto loop_of = [&, &runs = runs](int axis) {
    return Schedule::axis(result, runs[axis][0]);
  };

  std::vector<Counted> outer;
  for (const int axis : tensor::axis_order(op.shape, tensor::strides_of(op))) {
    if (op.shape[axis] != 1 && axis != along && axis != across) {
      outer.push_back({loop_of(axis), op.shape[axis]});
    }
  }
  const int64_t lanes = graph::vector_lanes(target, op.type) * (across < 0 ? neighbours : 1);
  const Split vectors = schedule.split(loop_of(along), lanes, Tail::peel);
  Loop place = vectors.outer;
  if (across < 0) {
    outer.push_back({vectors.outer, sym::ceil_div(op.shape[along], lanes)});
    place = bind_outer_loops(schedule, outer, sym::product(op.reduction) * lanes);
  } else {
    const Split tiles = schedule.split(loop_of(across), neighbours, Tail::every);
    const Loop rows = bind_outer_loops(
        schedule, outer, sym::product(op.reduction) * op.shape[along] * op.shape[across]);
    schedule.reorder({rows, tiles.outer, vectors.outer, tiles.inner, vectors.inner});
    schedule.unroll(tiles.inner);
  }
  schedule.vectorize(vectors.inner);
  schedule.compute_at(stage, place);
  schedule_accumulators(schedule, stage, across);
  return Scheduled{"stencil", std::move(schedule)};
}

}  // namespace anyshape::schedule::cpu
