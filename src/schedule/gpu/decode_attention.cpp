// A workgroup takes one piece of the keys for one group of heads. Its threads read the cache
// straight into registers, and use each element for all the heads.

#include "schedule/gpu/decode_attention.h"

#include <algorithm>
#include <bit>

#include "graph/quantize/dequantization.h"
#include "schedule/decode_attention.h"
#include "schedule/gpu/kernels.h"
#include "schedule/restructure.h"
#include "target/tuning/gpu_schedules.h"

namespace anyshape::schedule::gpu {

using tensor::Function;
using tensor::Value;

namespace {

constexpr int64_t keys_at_once = workgroup_threads / tuning::gpu_decode_threads_per_key;

int64_t most_heads_of(const Function& group) {
  const DecodeSizes sizes = decode_sizes(group, 1).value();
  const int64_t width = std::max(sizes.key_width, sizes.value_width);
  return std::clamp<int64_t>(tuning::gpu_decode_group_elements / width, 1,
                             tuning::gpu_decode_most_heads);
}

void share_map(Schedule& schedule, const PieceStages& stages, Value stage) {
  std::vector<Loop> loops = head_loops(schedule, stages, stage);
  loops.push_back(Schedule::axis(stage, stages.last_axis));
  const Split rounds = schedule.split(schedule.merge(loops), workgroup_threads);
  move_innermost(schedule, {rounds.inner, rounds.outer});
  schedule.bind_threads({rounds.inner});
}

// The reduction axes of the scores. The few threads of a key read neighbouring vectors of its row.
enum RowAxis { round_axis, load_axis, thread_axis, lane_axis };

void split_rows(Function& group, Value scores) {
  tensor::Op& op = group[scores];
  const int64_t width = op.reduction[0].offset();
  const int64_t loads =
      sym::ceil_div(width, tuning::gpu_decode_threads_per_key * vector_lanes).offset();
  const int64_t at_once =
      loads <= 2 * tuning::gpu_decode_loads_in_flight ? loads : tuning::gpu_decode_loads_in_flight;
  op.reduction = {sym::ceil_div(loads, at_once), at_once, tuning::gpu_decode_threads_per_key,
                  vector_lanes};
  const sym::Expr element = tensor::linear_index(tensor::reduction_axes(op.reduction),
                                                 tensor::row_major_strides(op.reduction));
  const auto factor = [&](int side) {
    tensor::Scalar value =
        tensor::substitute(op.body->operands[side], {{tensor::reduction_axis_name(0), element}});
    if (sym::product(op.reduction) == width) return value;
    const sym::Expr spare = width - 1 - element;
    return tensor::select(tensor::holds(spare), graph::kept_inside(group, value, spare),
                          tensor::constant(DType::f32, 0));
  };
  op.body = factor(0) * factor(1);
}

// Adds a stage before each product, through which a thread reads its part of the cache once.
void stage_cache_reads(Function& group, PieceStages& stages) {
  cache_read(group, stages.sums, group[stages.sums].body->operands[1], stages.last_axis);
  ++stages.sums;
  cache_read(group, stages.scores, group[stages.scores].body->operands[1],
             stages.last_axis + 1 + lane_axis);
  for (Value* later : {&stages.scores, &stages.logits, &stages.maximum, &stages.weights,
                       &stages.total, &stages.sums}) {
    ++*later;
  }
}

// Without the axes of length 1, which have none.
std::vector<Loop> long_loops(const Schedule& schedule, std::vector<Loop> loops) {
  const std::vector<Loop> all = schedule.loops(loops[0].stage);
  std::erase_if(loops, [&](Loop loop) { return std::ranges::count(all, loop) == 0; });
  return loops;
}

void schedule_scores(Schedule& schedule, const PieceStages& stages) {
  const auto row = [&](int axis) { return schedule.reduction_axis(stages.scores, axis); };
  const Split keys = schedule.split(Schedule::axis(stages.scores, stages.last_axis), keys_at_once);
  const std::vector<Loop> outer =
      long_loops(schedule, {keys.outer, keys.inner, row(thread_axis), row(round_axis)});
  move_innermost(schedule, outer);
  schedule.bind_threads({keys.inner, row(thread_axis)});
  end_in_vectors(
      schedule,
      long_loops(schedule, {row(load_axis), Schedule::axis(stages.scores, stages.head_axis)}),
      row(lane_axis));
  schedule.rfactor(row(thread_axis), {row(lane_axis)});

  const auto read = [&](int axis) {
    return Schedule::axis(stages.scores - 1, stages.last_axis + 1 + axis);
  };
  schedule.compute_at(stages.scores - 1, outer.back());
  end_in_vectors(schedule, long_loops(schedule, {read(load_axis)}), read(lane_axis));
}

// Neighbouring threads read one row of the values. If that leaves threads over, they share the
// keys.
void schedule_sums(Schedule& schedule, const PieceStages& stages) {
  const tensor::Shape& shape = schedule.group()[stages.sums].shape;
  // Each of a thread's sums then takes a word of workgroup memory.
  const int64_t lanes =
      std::clamp<int64_t>(tuning::gpu_decode_most_heads / shape[stages.head_axis].offset(), 1, 2);
  const int64_t across = std::min(sym::ceil_div(shape.back(), lanes).offset(), workgroup_threads);
  const int64_t down = std::min<int64_t>(std::bit_floor<uint64_t>(workgroup_threads / across),
                                         keys_at_once / tuning::gpu_decode_loads_in_flight);
  const Split vectors = schedule.split(Schedule::axis(stages.sums, stages.last_axis), lanes);
  const Split columns = schedule.split(vectors.outer, across);
  const Split loads =
      schedule.split(schedule.reduction_axis(stages.sums, 0), tuning::gpu_decode_loads_in_flight);
  const Split keys = schedule.split(loads.outer, down);
  move_innermost(schedule, {columns.outer, keys.inner, columns.inner, keys.outer});
  schedule.bind_threads({keys.inner, columns.inner});
  end_in_vectors(schedule,
                 long_loops(schedule, {loads.inner, Schedule::axis(stages.sums, stages.head_axis)}),
                 vectors.inner);
  schedule.rfactor(keys.inner);

  const Value values = stages.sums - 1;
  schedule.compute_at(values, keys.outer);
  end_in_vectors(schedule, {Schedule::axis(values, stages.last_axis + 1)},
                 Schedule::axis(values, stages.last_axis));
}

Schedule schedule_pieces(Function group, PieceStages stages) {
  split_rows(group, stages.scores);
  stage_cache_reads(group, stages);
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
  const int64_t rounds =
      std::min(tuning::gpu_decode_most_scores / sizes.heads, tuning::gpu_decode_longest_piece) /
      keys_at_once;
  const int64_t longer = rounds * keys_at_once;
  const Condition fills_device =
      Condition::at_least(sizes.passes * sym::floor_div(sizes.keys, longer),
                          threads() * tuning::gpu_decode_pieces_per_unit);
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
