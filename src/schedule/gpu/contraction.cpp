// GEMMs and convolutions. Both operands pass through workgroup memory one K tile at a
// time, so that each element fetched serves a whole row or column of the workgroup's tile.

#include "graph/analysis/contraction.h"

#include <algorithm>

#include "schedule/gpu/kernels.h"
#include "schedule/restructure.h"
#include "sym/estimate.h"
#include "target/tuning/gpu_schedules.h"
#include "tensor/strides.h"
#include "tensor/tile.h"

namespace anyshape::schedule::gpu {

using tensor::Function;
using tensor::Op;
using tensor::Role;
using tensor::Scalar;
using tensor::Value;

namespace {

// Whether `op` can be fetched as vectors along `axis`: each load is a broadcast or contiguous, with
// the same guards for all lanes. The last vector must be whole, or end in the padding of a panel.
bool loads_vectors(const Function& group, const Op& op, int axis) {
  const std::string name = tensor::output_axis_name(axis);
  const sym::Expr lane = sym::index("fetch.lane", vector_lanes);
  const sym::Expr vector = sym::index(name, sym::ceil_div(op.shape[axis], vector_lanes));
  const bool is_whole = sym::exact_div(op.shape[axis], vector_lanes).has_value();
  const auto varies = [&](const sym::Expr& expr) { return sym::depends_on(expr, lane.name()); };
  const Scalar body = tensor::substitute(op.body, {{name, vector * vector_lanes + lane}});
  return std::ranges::all_of(tensor::loads_in(body), [&](const Scalar& load) {
    const Op& source = group[load->source];
    for (int own = 0; own < source.rank() && !is_whole; ++own) {
      if (varies(load->indices[own]) && !sym::exact_div(source.shape[own], vector_lanes)) {
        return false;
      }
    }
    const auto stride = sym::stride_of(
        tensor::linear_index(load->indices, tensor::strides_of(source)), lane.name());
    return (stride == sym::Expr(0) || stride == sym::Expr(1)) &&
           std::ranges::none_of(load->guards, varies);
  });
}

// Fetches a tile that is `width` long on `axis`, with neighbouring threads on neighbouring data.
void fetch_tile(Schedule& schedule, Value stage, int axis, int64_t width) {
  const Op& op = schedule.group()[stage];
  const int k_axis = op.rank() - 1;
  std::vector<std::pair<int, int64_t>> sides{{k_axis, tuning::gpu_tile_k}, {axis, width}};
  if (runs_along(schedule.group(), op.body, k_axis) ||
      (!loads_vectors(schedule.group(), op, axis) && loads_vectors(schedule.group(), op, k_axis))) {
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
  const int64_t lanes = loads_vectors(schedule.group(), op, sides[1].first) ? vector_lanes : 1;
  const Split slow =
      schedule.split(Schedule::axis(stage, sides[0].first),
                     std::min(workgroup_threads * lanes / sides[1].second, sides[0].second));
  std::vector<Loop> order{slow.inner, fast, slow.outer};
  if (lanes > 1) {
    const Split vectors = schedule.split(fast, lanes);
    order = {slow.inner, vectors.outer, slow.outer, vectors.inner};
    schedule.vectorize(vectors.inner);
  }
  move_innermost(schedule, order);
  schedule.bind_threads({order[0], order[1]});
  schedule.unroll(slow.outer);
}

struct SharedTile {
  std::vector<Loop> threads;
  Loop rows;  ///< Of one thread.
  Loop columns;
};

// A subgroup reads from workgroup memory the operands of all its rows and columns, so its threads
// take a squarish block of the tile, and not whole rows.
SharedTile share_tile(Schedule& schedule, Loop rows, Loop columns, int64_t rows_per_thread,
                      int64_t width, Tail last_vector) {
  const Split down = schedule.split(rows, rows_per_thread);
  const Split across = schedule.split(columns, vector_lanes, last_vector);
  std::vector<Loop> threads{down.outer, across.outer};
  if (width > tuning::gpu_subgroup_tile_columns) {
    const Split blocks =
        schedule.split(across.outer, tuning::gpu_subgroup_tile_columns / vector_lanes);
    threads = {blocks.outer, down.outer, blocks.inner};
  }
  std::vector<Loop> order = threads;
  order.insert(order.end(), {down.inner, across.inner});
  move_innermost(schedule, order);
  schedule.bind_threads(threads);
  schedule.unroll(down.inner);
  schedule.vectorize(across.inner);
  return {threads, down.inner, across.inner};
}

// How far the inner K loop is unrolled. A short or ragged K is not worth the longer code.
int64_t k_unroll(const Op& product, int64_t rows_per_thread) {
  const int64_t unroll = std::min(
      tuning::gpu_multiply_adds_per_iteration / (rows_per_thread * vector_lanes), vector_lanes);
  const bool pays =
      sym::estimate(sym::product(product.reduction)) >= tuning::gpu_least_unrolled_k &&
      !product.reduction_bound && sym::exact_div(product.reduction.back(), unroll);
  return pays ? unroll : 1;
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

// Computes one value for each row of the workgroup's tile, before the K loop.
void share_statistic(Schedule& schedule, Value stage, int row_axis) {
  const Loop rows = Schedule::axis(stage, row_axis);
  if (reduction_loops(schedule, stage).empty()) {
    move_innermost(schedule, {rows});
    schedule.bind_threads({rows});
    return;
  }
  const Split some = schedule.split(rows, workgroup_threads / tuning::gpu_threads_per_statistic);
  reduce_across_threads(schedule, stage, {some.inner}, tuning::gpu_threads_per_statistic);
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
  group[product].body = graph::plain_product(group[product]);
  flatten_axes(group, product, contraction.row_axes);
  const auto stage_factor = [&](int factor, int innermost, Role role) {
    const Value reader = tensor::stage_with(group, Role::contraction);
    const Value tile =
        cache_read(group, reader, part(group[reader].body->operands[factor]), innermost);
    group[tile].role = role;
  };
  stage_factor(0, contraction.row_axes.back(), Role::lhs_tile);
  stage_factor(1, contraction.column_axis, Role::rhs_tile);
  // Panels and maps are computed as their tiles are fetched.
  for (Value early = tensor::stage_with(group, Role::lhs_tile); early-- > 0 && group[early].body;) {
    const Op& op = group[early];
    if (op.role == Role::panels ||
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
  if (!epilogue || group[epilogue->first].role != Role::contraction) return false;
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

Schedule schedule_contraction(Function group, int64_t tile_rows, int64_t pipeline_depth,
                              const target::Target& target) {
  const auto [product, runs] = find_epilogue(group).value();
  const graph::Contraction contraction = graph::match_contraction(group[product]).value();
  const int row_axis = contraction.row_axes.back();
  const int column_axis = contraction.column_axis;
  const int64_t width = group[contraction.columns->source].shape.back().offset();
  const int64_t rows_per_thread = tile_rows * width / vector_lanes / workgroup_threads;
  const Op original = group[product];

  // If K tiles divide the channels, each lies within one tap of the window, and needs no division
  // for each thread. Otherwise taps and channels become one K axis.
  if (!sym::exact_div(group[product].reduction.back(), tuning::gpu_tile_k)) {
    flatten_reduction(group[product]);
  }
  stage_operands(group, product, contraction, std::identity());

  Schedule schedule(std::move(group));
  const Value result = schedule.result();
  const Value stage = tensor::stage_with(schedule.group(), Role::contraction);
  const Value lhs = tensor::stage_with(schedule.group(), Role::lhs_tile);
  const Value rhs = tensor::stage_with(schedule.group(), Role::rhs_tile);
  ResultLoops loops = sort_loops(original, result, runs, contraction.row_axes);
  const Split down = schedule.split(schedule.merge(loops.rows), tile_rows);
  const Split across = schedule.split(schedule.merge(loops.columns), width);
  loops.outer.insert(loops.outer.end(), {down.outer, across.outer});
  const Loop workgroup = bind_tiles(schedule, loops.outer);
  schedule.compute_at(stage, workgroup);
  schedule.store_in(stage, MemorySpace::private_);
  // A ragged last vector has code of its own, so that the others are stored whole.
  share_tile(schedule, down.inner, across.inner, rows_per_thread, width, Tail::peel);

  std::vector<Loop> order = reduction_loops(schedule, stage);
  const Split k_tiles = schedule.split(order.back(), tuning::gpu_tile_k);
  order.back() = k_tiles.outer;
  // One loop, so that the fetch for the next iteration can always run ahead.
  const Loop iterations = schedule.merge(order);
  const Split inner =
      schedule.split(k_tiles.inner, k_unroll(schedule.group()[stage], rows_per_thread));
  const SharedTile tile =
      share_tile(schedule, Schedule::axis(stage, row_axis), Schedule::axis(stage, column_axis),
                 rows_per_thread, width, Tail::guard);
  order = {iterations};
  order.insert(order.end(), tile.threads.begin(), tile.threads.end());
  order.push_back(inner.outer);
  move_innermost(schedule, order);
  schedule.unroll(inner.inner);
  schedule.tensorize(tile.rows, tile.columns, inner.inner,
                     tensor::thread_tile_operation(original.body, target), target);

  schedule.compute_at(lhs, iterations);
  schedule.compute_at(rhs, iterations);
  fetch_tile(schedule, lhs, row_axis, tile_rows);
  fetch_tile(schedule, rhs, column_axis, width);
  // An operand that is computed from many inputs may need too many registers.
  if (pipeline_depth > 1) schedule.pipeline(iterations, pipeline_depth, IfUnable::skip);

  share_statistics(schedule, lhs, row_axis, workgroup);
  return schedule;
}

}  // namespace anyshape::schedule::gpu
