// The threads of a workgroup are a grid of 8 by 16. Each has 4 queries, and for those 4 of a
// block's keys and a few of the values' columns. Scores and sums stay in registers; only the
// operands of the two products and the statistics of the rows pass through workgroup memory.

#include "schedule/gpu/attention.h"

#include <algorithm>

#include "schedule/gpu/attention_stages.h"
#include "schedule/gpu/kernels.h"
#include "schedule/restructure.h"
#include "target/tuning/gpu_schedules.h"

namespace anyshape::schedule::gpu {

using tensor::Function;
using tensor::Role;
using tensor::stage_with;
using tensor::Value;

namespace {

constexpr int64_t threads_across = tuning::gpu_attention_threads_across;
constexpr int64_t block_queries = workgroup_threads / threads_across * vector_lanes;
constexpr int64_t block_keys = threads_across * vector_lanes;
constexpr int64_t tile_k = tuning::gpu_tile_k;

/// A stage's loops over a block of queries by some columns.
struct ThreadTile {
  std::vector<Loop> threads;
  std::vector<Loop> own;  ///< Of one thread, with any lanes last.
};

// Gives each thread 4 queries by some runs of `lanes` columns, which lie 16 runs apart. So
// neighbouring threads read neighbours in a mask, and different banks of workgroup memory.
ThreadTile share_block(Schedule& schedule, Loop queries, Loop columns, int64_t lanes = 1) {
  const Split down = schedule.split(queries, vector_lanes);
  const std::optional<Split> vectors =
      lanes > 1 ? std::optional(schedule.split(columns, lanes)) : std::nullopt;
  const Split across = schedule.split(vectors ? vectors->outer : columns, threads_across);
  ThreadTile tile{{down.outer, across.inner}, {down.inner, across.outer}};
  for (const Loop loop : tile.own) schedule.unroll(loop);
  if (vectors) {
    tile.own.push_back(vectors->inner);
    schedule.vectorize(vectors->inner);
  }
  move_innermost(schedule, tile.threads);
  move_innermost(schedule, tile.own);
  schedule.bind_threads(tile.threads);
  return tile;
}

// Puts the K loop `k`, four indices to an iteration, between the threads and their own elements.
void accumulate(Schedule& schedule, const ThreadTile& tile, std::vector<Loop> order, Loop k) {
  const Split some = schedule.split(k, vector_lanes, Tail::peel);
  order.insert(order.end(), tile.threads.begin(), tile.threads.end());
  order.insert(order.end(), {some.outer, some.inner});
  order.insert(order.end(), tile.own.begin(), tile.own.end());
  move_innermost(schedule, order);
  schedule.unroll(some.inner);
  schedule.rfactor(order[0]);
}

// Copies `height` rows of `width` elements into workgroup memory, a vector to a thread.
void fetch_rows(Schedule& schedule, Loop rows, Loop columns, int64_t height, int64_t width) {
  const Split vectors = schedule.split(columns, vector_lanes);
  const int64_t threads_a_row = sym::ceil_div(width, vector_lanes).offset();
  const Split down = schedule.split(rows, std::min(workgroup_threads / threads_a_row, height));
  move_innermost(schedule, {down.inner, vectors.outer, down.outer, vectors.inner});
  schedule.bind_threads({down.inner, vectors.outer});
  schedule.unroll(down.outer);
  schedule.vectorize(vectors.inner);
}

void schedule_scores(Schedule& schedule, const GemmAxes& axes, Loop blocks,
                     int64_t pipeline_depth) {
  const Value scores = stage_with(schedule.group(), Role::scores);
  schedule.compute_at(scores, blocks);
  schedule.store_in(scores, MemorySpace::private_);
  const Split features = schedule.split(schedule.reduction_axis(scores, 0), tile_k);
  const ThreadTile tile = share_block(schedule, Schedule::axis(scores, axes.rows),
                                      Schedule::axis(scores, axes.columns));
  accumulate(schedule, tile, {features.outer}, features.inner);

  const Value queries = factor_of(schedule.group(), scores, 0);
  const Value keys = factor_of(schedule.group(), scores, 1);
  schedule.compute_at(queries, features.outer);
  schedule.compute_at(keys, features.outer);
  fetch_rows(schedule, Schedule::axis(queries, axes.rows), Schedule::axis(queries, axes.k),
             block_queries, tile_k);
  fetch_rows(schedule, Schedule::axis(keys, axes.columns), Schedule::axis(keys, axes.k), block_keys,
             tile_k);
  for (const Value operand : {queries, keys}) schedule.pad_rows(operand, vector_lanes);
  if (pipeline_depth > 1) schedule.pipeline(features.outer, pipeline_depth, IfUnable::skip);
}

void schedule_softmax(Schedule& schedule, const GemmAxes& axes, Loop blocks) {
  const Value logits = stage_with(schedule.group(), Role::logits);
  const Value weights = stage_with(schedule.group(), Role::weights);
  const auto share = [&](Value stage) {
    schedule.compute_at(stage, blocks);
    return share_block(schedule, Schedule::axis(stage, axes.rows),
                       Schedule::axis(stage, axes.columns));
  };
  share(logits);
  schedule.store_in(logits, MemorySpace::private_);
  const Loop queries = share(weights).own[0];
  move_innermost(schedule, {queries});
  schedule.vectorize(queries);
  schedule.pad_rows(weights, vector_lanes);

  // Each thread takes the logits that it holds.
  const Value maximum = stage_with(schedule.group(), Role::maximum);
  schedule.compute_with(maximum, blocks);
  const ThreadTile tile = share_block(schedule, Schedule::axis(maximum, axes.rows),
                                      schedule.reduction_axis(maximum, 0));
  schedule.rfactor(tile.threads.back());

  const Value total = stage_with(schedule.group(), Role::total);
  schedule.compute_with(total, blocks);
  reduce_across_threads(schedule, total, {Schedule::axis(total, axes.rows)},
                        workgroup_threads / block_queries);
}

// The second product and the result. Gives the loop over blocks of keys.
Loop schedule_sums(Schedule& schedule, const GemmAxes& axes, int64_t pipeline_depth) {
  const Value result = schedule.result();
  const Value product = stage_with(schedule.group(), Role::contraction);
  const int64_t width = schedule.group()[product].shape[axes.columns].offset();
  const int64_t lanes = width <= 2 * threads_across ? 2 : vector_lanes;

  const Loop columns = consumer_loop(schedule, product, axes.columns, result);
  const Split queries =
      schedule.split(consumer_loop(schedule, product, axes.rows, result), block_queries);
  std::vector<Loop> outer = schedule.loops(result);
  for (const Loop loop : {queries.outer, queries.inner, columns}) std::erase(outer, loop);
  outer.push_back(queries.outer);
  schedule.compute_at(product, bind_tiles(schedule, outer));
  schedule.store_in(product, MemorySpace::private_);
  share_block(schedule, queries.inner, columns, lanes);

  const int64_t tile_keys =
      width * tile_k > tuning::gpu_attention_staged_values ? tile_k / 2 : tile_k;
  const Split blocks = schedule.split(schedule.reduction_axis(product, 0), block_keys);
  const Split keys = schedule.split(blocks.inner, tile_keys);
  const ThreadTile tile = share_block(schedule, Schedule::axis(product, axes.rows),
                                      Schedule::axis(product, axes.columns), lanes);
  accumulate(schedule, tile, {blocks.outer, keys.outer}, keys.inner);

  const Value values = factor_of(schedule.group(), product, 1);
  schedule.compute_at(values, keys.outer);
  fetch_rows(schedule, Schedule::axis(values, axes.k), Schedule::axis(values, axes.columns),
             tile_keys, width);
  if (pipeline_depth > 1) schedule.pipeline(keys.outer, pipeline_depth, IfUnable::skip);
  return blocks.outer;
}

}  // namespace

Schedule schedule_online_softmax(Function group, int64_t pipeline_depth) {
  const auto [first, second] = stage_attention(group, tile_k);
  // As in the tile of queries, the weights that a thread has for one key are one vector.
  store_innermost(group[stage_with(group, Role::weights)], second.rows);

  Schedule schedule(std::move(group));
  const Loop blocks = schedule_sums(schedule, second, pipeline_depth);
  schedule_scores(schedule, first, blocks, pipeline_depth);
  schedule_softmax(schedule, second, blocks);
  return schedule;
}

}  // namespace anyshape::schedule::gpu
