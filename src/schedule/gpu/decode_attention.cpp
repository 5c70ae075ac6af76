// A workgroup takes one piece of the keys for one group of heads. Its threads read the cache straight
// into registers, and use each element for all the heads.

#include "schedule/gpu/decode_attention.h"

#include <algorithm>
#include <bit>

#include "schedule/decode_attention.h"
#include "schedule/gpu/kernels.h"
#include "target/tuning/gpu_schedules.h"

namespace anyshape::schedule::gpu {

using tensor::Function;
using tensor::Value;

namespace {

constexpr int64_t keys_at_once = workgroup_threads / tuning::gpu_decode_threads_per_key;

int64_t most_heads_of(const Function& group) {
  const DecodeSizes sizes = decode_sizes(group, 1).value();
  const int64_t width = std::max(sizes.key_width, sizes.value_width);
  return std::clamp<int64_t>(tuning::gpu_decode_group_elements / width, 1, tuning::gpu_decode_most_heads);
}

void share_map(Schedule& schedule, const PieceStages& stages, Value stage) {
  std::vector<Loop> loops = head_loops(schedule, stages, stage);
  loops.push_back(Schedule::axis(stage, stages.last_axis));
  const Split rounds = schedule.split(schedule.merge(loops), workgroup_threads);
  move_innermost(schedule, {rounds.inner, rounds.outer});
  schedule.bind_threads({rounds.inner});
}

// The few threads of a key read neighbouring vectors of its row.
void schedule_scores(Schedule& schedule, const PieceStages& stages) {
  const Split keys = schedule.split(Schedule::axis(stages.scores, stages.last_axis), keys_at_once);
  const Split vectors = schedule.split(schedule.reduction_axis(stages.scores, 0), vector_lanes);
  const Split row = schedule.split(vectors.outer, tuning::gpu_decode_threads_per_key);
  const Split loads = schedule.split(row.outer, tuning::gpu_decode_loads_in_flight);
  move_innermost(schedule, {keys.outer, keys.inner, row.inner, loads.outer});
  schedule.bind_threads({keys.inner, row.inner});
  std::vector<Loop> unrolled = head_loops(schedule, stages, stages.scores);
  unrolled.insert(unrolled.begin(), loads.inner);
  end_in_vectors(schedule, unrolled, vectors.inner);
  schedule.rfactor(row.inner, {vectors.inner});
}

// Neighbouring threads read one row of the values. If that leaves threads over, they share the keys.
void schedule_sums(Schedule& schedule, const PieceStages& stages) {
  const tensor::Shape& shape = schedule.group()[stages.sums].shape;
  // Each of a thread's sums then takes a word of workgroup memory.
  const int64_t lanes = std::clamp<int64_t>(
      tuning::gpu_decode_most_heads / shape[stages.head_axis].offset(), 1, 2);
  const int64_t across = std::min(sym::ceil_div(shape.back(), lanes).offset(), workgroup_threads);
  const int64_t down = std::min<int64_t>(std::bit_floor<uint64_t>(workgroup_threads / across),
                                         keys_at_once / tuning::gpu_decode_loads_in_flight);
  const Split vectors = schedule.split(Schedule::axis(stages.sums, stages.last_axis), lanes);
  const Split columns = schedule.split(vectors.outer, across);
  const Split keys = schedule.split(schedule.reduction_axis(stages.sums, 0), down);
  const Split loads = schedule.split(keys.outer, tuning::gpu_decode_loads_in_flight);
  move_innermost(schedule, {columns.outer, keys.inner, columns.inner, loads.outer});
  schedule.bind_threads({keys.inner, columns.inner});
  std::vector<Loop> unrolled = head_loops(schedule, stages, stages.sums);
  unrolled.insert(unrolled.begin(), loads.inner);
  end_in_vectors(schedule, unrolled, vectors.inner);
  schedule.rfactor(keys.inner);
}

Schedule schedule_pieces(Function group, const PieceStages& stages) {
  Schedule schedule(std::move(group));
  compute_piece_at(schedule, stages, bind_tiles(schedule, piece_loops(schedule, stages)));
  for (const Value map : {stages.queries, stages.logits, stages.weights, schedule.result()}) {
    share_map(schedule, stages, map);
  }
  if (stages.flag >= 0) reduce_across_threads(schedule, stages.flag, {}, workgroup_threads);
  for (const Value statistic : {stages.maximum, stages.total}) {
    reduce_across_threads(schedule, statistic, head_loops(schedule, stages, statistic),
                          tuning::gpu_decode_statistic_threads);
  }
  schedule_scores(schedule, stages);
  schedule_sums(schedule, stages);
  return schedule;
}

}  // namespace

std::vector<Configuration> decode_candidates(const Function& group) {
  if (!decode_sizes(group, 1)) return {};
  const DecodeSizes sizes = decode_sizes(group, most_heads_of(group)).value();
  const Condition has_few = Condition::at_most(sizes.queries, tuning::gpu_most_untiled_rows);
  const int64_t rounds = std::min(tuning::gpu_decode_most_scores / sizes.heads, tuning::gpu_decode_longest_piece) / keys_at_once;
  const int64_t longer = rounds * keys_at_once;
  const Condition fills_device = Condition::at_least(
      sizes.passes * sym::floor_div(sizes.keys, longer), threads() * tuning::gpu_decode_pieces_per_unit);
  return {{.method = Method::decode, .condition = has_few && fills_device, .tile_k = longer},
          {.method = Method::decode, .condition = has_few, .tile_k = keys_at_once}};
}

Scheduled apply_decode(Function group, const Configuration& configuration,
                       const target::Target& target) {
  const int64_t most_heads = most_heads_of(group);
  return in_pieces_of_keys(std::move(group), most_heads, configuration.tile_k, schedule_pieces,
                           [&](const Function& other) { return schedule_group(other, target); });
}

}  // namespace anyshape::schedule::gpu
