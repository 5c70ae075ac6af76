// Elementwise kernels.

#include "schedule/gpu/kernels.h"
#include "schedule/restructure.h"
#include "sym/estimate.h"
#include "target/tuning/gpu_schedules.h"
#include "tensor/strides.h"

namespace anyshape::schedule::gpu {

using tensor::Op;
using tensor::Value;

namespace {

constexpr int64_t tile_side = tuning::gpu_transpose_tile;

// Threads run along `fast`, and each takes several iterations of `slow`.
void share_tile(Schedule& schedule, Loop slow, Loop fast) {
  const Split rows = schedule.split(slow, workgroup_threads / tile_side);
  move_innermost(schedule, {rows.inner, fast, rows.outer});
  schedule.bind_threads({rows.inner, fast});
}

// Neighbouring threads take neighbouring elements, a vector each.
Schedule schedule_map(tensor::Function group) {
  Schedule schedule(std::move(group));
  const Value result = schedule.result();
  const Op& op = schedule.group()[result];
  std::vector<int> axes = stored_axes(op);
  const std::vector<int> run = contiguous_run(schedule.group(), op);
  if (sym::estimate(count_of(op, run)) < tuning::gpu_least_contiguous_run) {
    bind_grid(schedule, axis_loops(result, axes));
    return schedule;
  }
  axes.resize(axes.size() - run.size());
  const Split vectors =
      schedule.split(schedule.merge(axis_loops(result, run)), vector_lanes, Tail::peel);
  std::vector<Loop> loops = axis_loops(result, axes);
  loops.push_back(vectors.outer);
  bind_grid(schedule, loops);
  schedule.vectorize(vectors.inner);
  return schedule;
}

// Passes that load through tiles in workgroup memory, so that reads and writes are both coalesced.
Schedule schedule_transpose(tensor::Function group) {
  const auto [cache, read, written] = stage_transpose(group);
  Schedule schedule(std::move(group));
  const Value result = schedule.result();
  const Split slow = schedule.split(Schedule::axis(result, read), tile_side);
  const Split fast = schedule.split(Schedule::axis(result, written), tile_side);
  std::vector<Loop> tiles = schedule.loops(result);
  std::erase(tiles, slow.inner);
  std::erase(tiles, fast.inner);
  schedule.compute_at(cache, bind_tiles(schedule, tiles));
  schedule.pad_rows(cache);
  share_tile(schedule, slow.inner, fast.inner);
  share_tile(schedule, Schedule::axis(cache, written), Schedule::axis(cache, read));
  return schedule;
}

std::vector<Configuration> candidates(const tensor::Function& group,
                                      const target::Target& /*target*/) {
  if (reads_across_rows(group, tuning::gpu_least_contiguous_run))
    return {{Method::transpose}, {Method::map}};
  return {{Method::map}};
}

Scheduled apply(tensor::Function group, const Configuration& configuration,
                const target::Target& /*target*/) {
  if (configuration.method == Method::map) return {"map", schedule_map(std::move(group))};
  return {"transpose", schedule_transpose(std::move(group))};
}

}  // namespace

const Family map_family{candidates, apply};

Loop bind_tiles(Schedule& schedule, const std::vector<Loop>& loops) {
  const Loop tile =
      loops.empty() ? schedule.outermost_unit_loop(schedule.result()) : schedule.merge(loops);
  move_outermost(schedule, {tile});
  schedule.bind_workgroups(tile);
  return tile;
}

Loop bind_grid(Schedule& schedule, std::vector<Loop> loops) {
  if (loops.empty()) loops = {schedule.outermost_unit_loop(schedule.result())};
  const Split grid = schedule.split(schedule.merge(loops), workgroup_threads);
  move_outermost(schedule, {grid.outer, grid.inner});
  schedule.bind_workgroups(grid.outer);
  schedule.bind_threads({grid.inner});
  return grid.inner;
}

}  // namespace anyshape::schedule::gpu
