// Products of a few rows, whose speed is that of reading the columns. Each thread streams its share
// of a panel straight into registers, and uses each vector for all the rows.

#include <algorithm>

#include "graph/analysis/contraction.h"
#include "schedule/gpu/kernels.h"
#include "schedule/restructure.h"
#include "target/tuning/gpu_schedules.h"
#include "tensor/tile.h"

namespace anyshape::schedule::gpu {

using tensor::Function;
using tensor::Op;
using tensor::Value;

Schedule schedule_few_rows(Function group, int64_t tile_rows, const target::Target& target) {
  const auto [product, runs] = find_epilogue(group).value();
  const graph::Contraction contraction = graph::match_contraction(group[product]).value();
  const Op original = group[product];
  const int64_t width =
      std::min(group[contraction.columns->source].shape.back().offset(),
               std::max(workgroup_threads * vector_lanes / tuning::gpu_few_rows_k_threads,
                        tuning::gpu_sector_bytes / size_of(contraction.columns->type)));
  flatten_axes(group, product, contraction.row_axes);
  split_k(group, product, workgroup_threads * vector_lanes / width, KSplit::interleaved);

  Schedule schedule(std::move(group));
  const Value result = schedule.result();
  const Value total = tensor::stage_with(schedule.group(), tensor::Role::reduction);
  const Value partial = tensor::stage_with(schedule.group(), tensor::Role::partial);
  ResultLoops loops = sort_loops(original, result, runs, contraction.row_axes);
  const Split across = schedule.split(schedule.merge(loops.columns), width);
  loops.outer.push_back(across.outer);
  std::vector<Loop> threads{across.inner};
  if (!loops.rows.empty()) {
    // Workgroups that share columns are neighbours, and so find them in the cache.
    const Split down = schedule.split(schedule.merge(loops.rows), tile_rows);
    loops.outer.push_back(down.outer);
    threads.insert(
        threads.begin(),
        schedule.split(down.inner, std::min(tile_rows, workgroup_threads / width)).inner);
  }
  schedule.compute_at(partial, bind_tiles(schedule, loops.outer));
  move_innermost(schedule, threads);
  schedule.bind_threads(threads);
  schedule.compute_at(total, threads.back());
  schedule.rfactor(reduction_loops(schedule, total)[0]);

  const Loop lane = Schedule::axis(partial, original.rank());
  const Split vectors =
      schedule.split(Schedule::axis(partial, contraction.column_axis), vector_lanes);
  const bool has_rows = tile_rows > 1 && !contraction.row_axes.empty();
  const bool is_unrolled =
      !has_rows && sym::exact_div(sym::product(schedule.group()[partial].reduction),
                                  tuning::gpu_gemv_loads_in_flight);
  const Split k = schedule.split(reduction_loops(schedule, partial)[0],
                                 is_unrolled ? tuning::gpu_gemv_loads_in_flight : 1);
  move_innermost(schedule, {lane, vectors.outer, k.outer});
  schedule.bind_threads({lane, vectors.outer});
  schedule.unroll(k.inner);
  schedule.vectorize(vectors.inner);
  std::optional<Loop> rows;
  if (has_rows) rows = Schedule::axis(partial, contraction.row_axes.back());
  schedule.tensorize(rows, vectors.inner, k.inner,
                     tensor::thread_tile_operation(original.body, target), target);
  return schedule;
}

}  // namespace anyshape::schedule::gpu
