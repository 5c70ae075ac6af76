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
constexpr int64_t threads_a_statistic = 16;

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

// For each stage that `reader` needs, its axes that stand for `axes` of that one. Nothing unless
// all have them, and are read plainly.
std::optional<RowAxes> follow_rows(const Function& group, Value reader, std::vector<int> axes) {
  RowAxes rows{{reader, std::move(axes)}};
  for (Value user = reader; user >= 0; --user) {
    if (!rows.contains(user)) continue;
    for (const Scalar& load : tensor::loads_in(group[user].body)) {
      if (!group[load->source].body || group[load->source].vector_axis >= 0) continue;
      const auto own = graph::follow_axes(load, group[user], rows[user]);
      if (!own || !load->guards.empty() || !load->operands.empty() ||
          rows.emplace(load->source, *own).first->second != *own) {
        return std::nullopt;
      }
    }
  }
  return rows;
}

std::vector<int> batch_and_rows(const graph::Contraction& contraction) {
  std::vector<int> axes = contraction.batch_axes;
  axes.insert(axes.end(), contraction.row_axes.begin(), contraction.row_axes.end());
  return axes;
}

// Computes one value for each row of the workgroup's tile, before the tile's first step.
void share_statistic(Schedule& schedule, Value stage, int row_axis) {
  const Loop rows = Schedule::axis(stage, row_axis);
  if (reduction_loops(schedule, stage).empty()) {
    move_innermost(schedule, {rows});
    schedule.bind_threads({rows});
    return;
  }
  const Split some = schedule.split(rows, workgroup_threads / threads_a_statistic);
  reduce_across_threads(schedule, stage, {some.inner}, threads_a_statistic);
}

}  // namespace

bool runs_along(const Function& group, const Scalar& value, int axis) {
  return std::ranges::any_of(tensor::loads_in(value), [&](const Scalar& load) {
    const sym::Expr position =
        tensor::linear_index(load->indices, tensor::strides_of(group[load->source]));
    return sym::stride_of(position, tensor::output_axis_name(axis)) == sym::Expr(1);
  });
}

void stage_operands(Function& group, Value product, const graph::Contraction& contraction,
                    const std::function<Scalar(const Scalar&)>& part) {
  flatten_axes(group, product, contraction.row_axes);
  cache_read(group, product, part(group[product].body->operands[0]), contraction.row_axes.back());
  cache_read(group, product + 1, part(group[product + 1].body->operands[1]),
             contraction.column_axis);
  // Panels and maps are computed as their tiles are fetched.
  for (Value early = product; early-- > 0 && group[early].body;) {
    const Op& op = group[early];
    if (op.vector_axis >= 0 ||
        graph::long_axes(op.shape).size() > batch_and_rows(contraction).size()) {
      inline_stage(group, early);
    }
  }
}

void share_statistics(Schedule& schedule, Value rows, int row_axis, Loop workgroup) {
  const RowAxes statistics = follow_rows(schedule.group(), rows, {row_axis}).value();
  for (const auto& [statistic, axes] : statistics) {
    if (statistic == rows) continue;
    schedule.compute_at(statistic, workgroup);
    share_statistic(schedule, statistic, axes[0]);
  }
}

bool has_row_prologue(Function group) {
  const auto epilogue = find_epilogue(group);
  if (!epilogue || !graph::is_packed_contraction(group[epilogue->first])) return false;
  const Value product = epilogue->first;
  const graph::Contraction contraction = graph::match_contraction(group[product]).value();
  const auto rows = follow_rows(group, product, batch_and_rows(contraction));
  if (!rows || contraction.row_axes.size() != 1 ||
      graph::long_axes(group[product].reduction).empty() ||
      std::ranges::any_of(group.ops.back().operands,
                          [&](Value value) { return value != product && group[value].body; })) {
    return false;
  }
  return std::ranges::all_of(*rows, [&](const auto& entry) {
    const Op& op = group[entry.first];
    return entry.first == product || graph::is_elementwise(op) ||
           graph::long_axes(op.shape).size() == entry.second.size();
  });
}

Schedule schedule_contraction(Function group) {
  const auto [product, runs] = find_epilogue(group).value();
  const graph::Contraction contraction = graph::match_contraction(group[product]).value();
  const int row_axis = contraction.row_axes.back();
  const int column_axis = contraction.column_axis;
  const int64_t width = group[contraction.columns->source].shape.back().offset();
  const Op original = group[product];

  // A window over whole tiles of channels keeps its loops, and so needs no division.
  if (!sym::exact_div(group[product].reduction.back(), tile_steps)) {
    flatten_reduction(group[product]);
  }
  stage_operands(group, product, contraction, std::identity());

  Schedule schedule(std::move(group));
  const Value result = schedule.result();
  const Value stage = result - 1;
  ResultLoops loops = sort_loops(original, result, runs, contraction.row_axes);
  const Split down = schedule.split(schedule.merge(loops.rows), tile_rows);
  const Split across = schedule.split(schedule.merge(loops.columns), width);
  loops.outer.insert(loops.outer.end(), {down.outer, across.outer});
  const Loop workgroup = bind_tiles(schedule, loops.outer);
  schedule.compute_at(stage, workgroup);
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

  share_statistics(schedule, stage - 2, row_axis, workgroup);
  return schedule;
}

}  // namespace anyshape::schedule::gpu
