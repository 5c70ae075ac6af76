// Matrix products and convolutions. Both operands pass through workgroup memory a few steps at a
// time, so that each element fetched serves a whole row or column of the workgroup's tile.

#include "graph/contraction.h"

#include <algorithm>

#include "schedule/gpu/kernels.h"
#include "schedule/restructure.h"
#include "tensor/strides.h"

namespace anyshape::schedule::gpu {

using tensor::Function;
using tensor::Op;
using tensor::Scalar;
using tensor::Value;

namespace {

constexpr int64_t tile_rows = 64;
constexpr int64_t tile_steps = 16;
constexpr int64_t columns_a_thread = 4;

// Whether `value` reads memory one element after another along `axis`.
bool runs_along(const Function& group, const Scalar& value, int axis) {
  return std::ranges::any_of(tensor::loads_in(value), [&](const Scalar& load) {
    const sym::Expr position =
        tensor::linear_index(load->indices, tensor::strides_of(group[load->source]));
    return sym::stride_of(position, tensor::output_axis_name(axis)) == sym::Expr(1);
  });
}

// Fetches a tile that is `width` long on `axis`, with neighbouring threads on neighbouring data.
void fetch_tile(Schedule& schedule, Value stage, int axis, int64_t width) {
  const Op& op = schedule.group()[stage];
  const int step_axis = op.rank() - 1;
  std::vector<std::pair<int, int64_t>> sides{{step_axis, tile_steps}, {axis, width}};
  if (runs_along(schedule.group(), op.body, step_axis)) {
    std::swap(sides[0], sides[1]);
    schedule.pad_rows(stage);
  }
  std::erase_if(sides, [&](const auto& side) { return op.shape[side.first] == 1; });
  if (sides.empty()) return;
  const Loop fast = Schedule::axis(stage, sides.back().first);
  if (sides.size() == 1) {
    move_innermost(schedule, {fast});
    schedule.bind_threads({fast});
    return;
  }
  const Split slow =
      schedule.split(Schedule::axis(stage, sides[0].first), workgroup_threads / sides[1].second);
  move_innermost(schedule, {slow.inner, fast, slow.outer});
  schedule.bind_threads({slow.inner, fast});
  schedule.unroll(slow.outer);
}

// Shares a tile between the threads, and gives the loops over one thread's part of it.
std::vector<Loop> share_tile(Schedule& schedule, Loop rows, Loop columns, int64_t width) {
  const Split down = schedule.split(rows, tile_rows * width / columns_a_thread / workgroup_threads);
  const Split across = schedule.split(columns, columns_a_thread);
  move_innermost(schedule, {down.outer, across.outer, down.inner, across.inner});
  schedule.bind_threads({down.outer, across.outer});
  schedule.unroll(down.inner);
  schedule.vectorize(across.inner);
  return {down.outer, across.outer, down.inner, across.inner};
}

}  // namespace

Schedule schedule_contraction(Function group) {
  const auto [product, runs] = find_epilogue(group).value();
  const graph::Contraction contraction = graph::match_contraction(group[product]).value();
  const int row_axis = contraction.row_axes.back();
  const int column_axis = contraction.column_axis;
  const int64_t width = group[contraction.columns->source].shape.back().offset();
  const Value panels = contraction.columns->source;
  const bool packs = group[panels].kind == tensor::OpKind::compute;
  const Op original = group[product];

  // A window over whole tiles of channels keeps its loops, and so needs no division.
  if (!sym::exact_div(group[product].reduction.back(), tile_steps)) {
    flatten_reduction(group[product]);
  }
  flatten_axes(group, product, contraction.row_axes);
  cache_read(group, product, group[product].body->operands[0], row_axis);
  cache_read(group, product + 1, group[product + 1].body->operands[1], column_axis);
  if (packs) inline_stage(group, panels);

  Schedule schedule(std::move(group));
  const Value result = schedule.result();
  const Value stage = result - 1;
  ResultLoops loops = sort_loops(original, result, runs, contraction.row_axes);
  const Split down = schedule.split(schedule.merge(loops.rows), tile_rows);
  const Split across = schedule.split(schedule.merge(loops.columns), width);
  loops.outer.insert(loops.outer.end(), {down.outer, across.outer});
  schedule.compute_at(stage, bind_tiles(schedule, loops.outer));
  schedule.store_in(stage, MemorySpace::private_);
  share_tile(schedule, down.inner, across.inner, width);

  std::vector<Loop> order = reduction_loops(schedule, stage);
  const Split steps = schedule.split(order.back(), tile_steps);
  order.back() = steps.outer;
  const std::vector<Loop> tile = share_tile(schedule, Schedule::axis(stage, row_axis),
                                            Schedule::axis(stage, column_axis), width);
  order.insert(order.end(), {tile[0], tile[1], steps.inner, tile[2], tile[3]});
  move_innermost(schedule, order);
  schedule.rfactor(order[0]);

  schedule.compute_at(stage - 2, steps.outer);
  schedule.compute_at(stage - 1, steps.outer);
  fetch_tile(schedule, stage - 2, row_axis, tile_rows);
  fetch_tile(schedule, stage - 1, column_axis, width);
  return schedule;
}

}  // namespace anyshape::schedule::gpu
