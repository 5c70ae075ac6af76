// A task is one piece of the keys for one group of heads. Each score is a dot product along a row
// of the cache, and the values are summed by a register tile whose rows are the heads.

#include "schedule/cpu/decode_attention.h"

#include "graph/analysis/contraction.h"
#include "schedule/cpu/stages.h"
#include "schedule/decode_attention.h"
#include "target/tuning/cpu_schedules.h"
#include "tensor/strides.h"

namespace anyshape::schedule::cpu {

using tensor::Function;
using tensor::Op;
using tensor::Value;

namespace {

// Gives the loop over keys.
Loop schedule_scores(Schedule& schedule, const PieceStages& stages, const target::Target& target) {
  const Loop keys = Schedule::axis(stages.scores, stages.last_axis);
  const Split row = schedule.split(schedule.reduction_axis(stages.scores, 0),
                                   graph::vector_lanes(target, DType::f32));
  std::vector<Loop> unrolled = head_loops(schedule, stages, stages.scores);
  unrolled.insert(unrolled.begin(), row.outer);
  move_innermost(schedule, {keys});
  end_in_vectors(schedule, unrolled, row.inner);
  schedule.rfactor(row.outer, {row.inner});
  return keys;
}

// Gives the loop over keys.
Loop schedule_sums(Schedule& schedule, const PieceStages& stages, const target::Target& target) {
  const Op& op = schedule.group()[stages.sums];
  const int64_t lanes = graph::vector_lanes(target, DType::f32);
  const int64_t heads = op.shape[stages.head_axis].offset();
  const int64_t most_vectors = std::min((target.machine.vector_registers - 2) / (heads + 1),
                                        tuning::decode_most_value_vectors);
  const int64_t vectors = even_pieces(sym::ceil_div(op.shape.back(), lanes), most_vectors).offset();
  const Split columns =
      schedule.split(Schedule::axis(stages.sums, stages.last_axis), vectors * lanes, Tail::peel);
  const Split parts = schedule.split(columns.inner, lanes);
  const Loop keys = schedule.reduction_axis(stages.sums, 0);
  std::vector<Loop> unrolled = head_loops(schedule, stages, stages.sums);
  unrolled.push_back(parts.outer);
  move_innermost(schedule, {columns.outer, keys});
  end_in_vectors(schedule, unrolled, parts.inner);
  schedule.rfactor(keys);
  return keys;
}

// In each iteration of `loop`, prefetches the row of the cache that the second factor of `product`
// reads at the axes `at`.
void prefetch_row(Schedule& schedule, Loop loop, Value product, const std::string& element,
                  int64_t width, sym::Substitution at, const target::Machine& machine) {
  const Function& group = schedule.group();
  at[element] = 0;
  for (const tensor::Scalar& load : tensor::loads_in(group[product].body->operands[1])) {
    const sym::Expr place =
        tensor::linear_index(load->indices, tensor::strides_of(group[load->source]));
    if (group[load->source].body || !load->operands.empty() ||
        sym::stride_of(place, element) != 1) {
      continue;
    }
    for (int64_t offset = 0; offset < width;
         offset += machine.cache_line_bytes / size_of(load->type)) {
      schedule.prefetch(loop, load->source, sym::substitute(place, at) + offset,
                        kernel::Reuse::none);
    }
    return;
  }
}

Schedule schedule_pieces(Function group, const PieceStages& stages, const target::Target& target) {
  // This bound falls along the pieces, which is harmless as a task has only one.
  for (const Value stage : {stages.maximum, stages.total, stages.sums}) {
    group[stage].reduction_bound = sym::max(stages.keys_left, 1);
  }
  Schedule schedule(std::move(group));
  const Value result = schedule.result();
  std::vector<Loop> outer = piece_loops(schedule, stages);
  if (outer.empty()) outer = {schedule.outermost_unit_loop(result)};
  const Loop task = schedule.merge(outer);
  schedule.bind_tasks(task);
  compute_piece_at(schedule, stages, task);

  const int lanes = graph::vector_lanes(target, DType::f32);
  for (const Value map : {stages.queries, stages.logits, stages.weights, result}) {
    vectorize(schedule, Schedule::axis(map, stages.last_axis), lanes);
  }
  for (const Value statistic : {stages.flag, stages.maximum, stages.total}) {
    if (statistic >= 0) reduce_along_row(schedule, statistic, 0, target);
  }
  const Loop scored = schedule_scores(schedule, stages, target);
  const Loop summed = schedule_sums(schedule, stages, target);

  // Memory stays busy throughout: the values come during the scores, and the keys of the next task
  // during the sums.
  const Op& scores = schedule.group()[stages.scores];
  const std::string last = tensor::output_axis_name(stages.last_axis);
  const std::string reduced = tensor::reduction_axis_name(0);
  const sym::Expr piece_keys = scores.shape.back();
  prefetch_row(schedule, scored, stages.sums, last,
               schedule.group()[stages.sums].shape.back().offset(),
               {{reduced, tensor::output_axis(stages.last_axis, piece_keys)}}, target.machine);
  prefetch_row(schedule, summed, stages.scores, reduced, scores.reduction[0].offset(),
               {{last, tensor::reduction_axis(0, piece_keys) + piece_keys}}, target.machine);
  return schedule;
}

}  // namespace

std::optional<Configuration> decode_candidate(const Function& group) {
  const auto sizes = decode_sizes(group, tuning::decode_most_heads);
  if (!sizes) return std::nullopt;
  return Configuration{.condition = Condition::at_most(sizes->queries, tuning::decode_most_queries),
                       .piece_keys = tuning::decode_piece_keys};
}

Scheduled apply_decode(Function group, const Configuration& configuration,
                       const target::Target& target) {
  return named("chain", in_pieces_of_keys(
                            std::move(group), tuning::decode_most_heads, configuration.piece_keys,
                            [&](Function pieces, const PieceStages& stages) {
                              return schedule_pieces(std::move(pieces), stages, target);
                            },
                            [&](const Function& other) { return schedule_group(other, target); }));
}

}  // namespace anyshape::schedule::cpu
