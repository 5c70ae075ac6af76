// Products of a few rows, whose speed is that of reading the columns. Each thread streams its share
// of a panel straight into registers, and uses each vector for all the rows.

#include <algorithm>

#include "graph/analysis/contraction.h"
#include "schedule/gpu/kernels.h"
#include "schedule/gpu/tilings.h"
#include "schedule/restructure.h"

namespace anyshape::schedule::gpu {

using tensor::Function;
using tensor::Op;
using tensor::Value;

namespace {

constexpr int64_t sector_bytes = 32;
// With one row there is little arithmetic between loads, so several are in flight.
constexpr int64_t steps_in_flight = 4;

}  // namespace

Schedule schedule_few_rows(Function group, int64_t tile_rows) {
  const auto [product, runs] = find_epilogue(group).value();
  const graph::Contraction contraction = graph::match_contraction(group[product]).value();
  const Op original = group[product];
  // As few columns as fill a sector, since more workgroups keep more of a device busy.
  const int64_t width = std::min(group[contraction.columns->source].shape.back().offset(),
                                 std::max(workgroup_threads * vector_lanes / most_step_lanes,
                                          sector_bytes / size_of(contraction.columns->type)));
  flatten_axes(group, product, contraction.row_axes);
  split_k(group, product, workgroup_threads * vector_lanes / width, KSplit::interleaved);

  Schedule schedule(std::move(group));
  const Value result = schedule.result();
  const Value total = result - 1;
  const Value parts = result - 2;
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
  schedule.compute_at(parts, bind_tiles(schedule, loops.outer));
  move_innermost(schedule, threads);
  schedule.bind_threads(threads);
  schedule.compute_at(total, threads.back());
  schedule.rfactor(reduction_loops(schedule, total)[0]);

  const Loop lane = Schedule::axis(parts, original.rank());
  const Split vectors =
      schedule.split(Schedule::axis(parts, contraction.column_axis), vector_lanes);
  const bool has_rows = tile_rows > 1 && !contraction.row_axes.empty();
  const bool is_unrolled =
      !has_rows && sym::exact_div(sym::product(schedule.group()[parts].reduction), steps_in_flight);
  const Split steps =
      schedule.split(reduction_loops(schedule, parts)[0], is_unrolled ? steps_in_flight : 1);
  std::vector<Loop> order{lane, vectors.outer, steps.outer, steps.inner};
  if (has_rows) order.push_back(Schedule::axis(parts, contraction.row_axes.back()));
  order.push_back(vectors.inner);
  move_innermost(schedule, order);
  schedule.bind_threads({lane, vectors.outer});
  schedule.rfactor(steps.outer);
  schedule.unroll(steps.inner);
  if (has_rows) schedule.unroll(Schedule::axis(parts, contraction.row_axes.back()));
  schedule.vectorize(vectors.inner);
  return schedule;
}

}  // namespace anyshape::schedule::gpu
