// Batched contractions and what lies between them, as in attention. A task packs the panels of one
// batch entry, then takes a few rows at a time through every stage, so that no stage is ever stored
// for all rows. Attention also takes its keys a block at a time, by online softmax, so that the
// scores of a long row stay in the first cache.

#include "graph/analysis/access.h"
#include "graph/analysis/contraction.h"
#include "schedule/cpu/decode_attention.h"
#include "schedule/cpu/families.h"
#include "schedule/cpu/rounded_attention.h"
#include "schedule/cpu/stages.h"
#include "schedule/restructure.h"
#include "schedule/softmax.h"
#include "target/tuning/cpu_schedules.h"
#include "tensor/strides.h"
#include "tensor/tile.h"

namespace anyshape::schedule::cpu {

using tensor::Function;
using tensor::Op;
using tensor::Role;
using tensor::Value;

namespace {

/// Of the last contraction.
struct Axes {
  std::vector<int> outer;  ///< They count the entries, each of which has tasks of its own.
  int row = -1;            ///< Absent if there is one row.
};

Axes axes_of(const Op& op) {
  const graph::Contraction contraction = graph::match_contraction(op).value();
  Axes axes{contraction.batch_axes};
  if (contraction.row_axes.empty()) return axes;
  axes.outer.insert(axes.outer.end(), contraction.row_axes.begin(), contraction.row_axes.end() - 1);
  axes.row = contraction.row_axes.back();
  return axes;
}

// Blocks of whole panels of keys, unless all keys make only one.
KBlocking key_blocking(const Function& group) {
  if (tensor::kind_of(group) != tensor::GroupKind::attention) return {};
  const int64_t width = panel_width_of(group, tensor::stage_with(group, Role::scores));
  const int64_t keys = sym::round_up(tuning::attention_key_block, width).offset();
  const Op& product = group[tensor::stage_with(group, Role::contraction)];
  return product.reduction[0].range().max > keys ? KBlocking{keys} : KBlocking{};
}

// Makes the two statistics further accumulators of the second product, whose outermost loop is
// `blocks`.
void take_softmax_online(Schedule& schedule, Loop blocks) {
  for (const Role role : {Role::scores, Role::logits, Role::weights}) {
    schedule.compute_at(tensor::stage_with(schedule.group(), role), blocks);
  }
  for (const Role role : {Role::maximum, Role::total}) {
    schedule.compute_with(tensor::stage_with(schedule.group(), role), blocks);
  }
}

int64_t rows_of_tile(const Function& group, Value contraction, const target::Target& target) {
  return graph::tile_rows(target, tensor::thread_tile_operation(group[contraction].body, target),
                          panel_width_of(group, contraction));
}

Configuration packing_candidate(const Function& group, const target::Target& target) {
  const Value last = tensor::stage_with(group, Role::contraction);
  const Axes axes = axes_of(group[last]);
  const sym::Expr rows = axes.row < 0 ? 1 : group[last].shape[axes.row];
  const sym::Expr entries = sym::max(count_of(group[last], axes.outer), 1);
  sym::Expr packed;
  for (const Op& op : group.ops) {
    if (op.role == Role::panels) packed += sym::product(op.shape);
  }
  const sym::Expr tiles =
      sym::ceil_div(packed, entries * tuning::chain_cached_panel_elements(target.machine));
  const sym::Expr height =
      rows_of_tile(group, last, target) * clamped(tiles, tuning::chain_most_tiles);
  const sym::Expr tasks_per_entry =
      sym::max(sym::ceil_div(threads() * tuning::chain_least_tasks_per_thread, entries),
               sym::min(sym::ceil_div(threads() * tuning::chain_most_tasks_per_thread, entries),
                        sym::floor_div(rows, tuning::chain_rows_worth_packing)));
  return {.interleaved = tiles,
          .task_length = sym::ceil_div(sym::ceil_div(rows, height), sym::max(tasks_per_entry, 1)),
          .k_blocking = key_blocking(group)};
}

std::vector<Configuration> candidates(const Function& group, const target::Target& target) {
  const Configuration packing = packing_candidate(group, target);
  if (const auto decode = decode_candidate(group)) return {*decode, packing};
  return {packing};
}

// Keys lie along K, and their panels across it. Each panel is first fetched as it lies, so that it
// can be transposed in registers.
void stage_transposed_panels(Function& group) {
  for (Value stage = group.size(); stage-- > 0;) {
    const Op op = group[stage];
    const int depth = op.rank() - 2;
    if (op.role != Role::panels || !op.shape[depth].is_constant() ||
        size_of(op.type) != size_of(DType::f32))
      continue;
    const tensor::Scalar load = graph::leading_load(group, op);
    if (!load || !load->operands.empty() || !graph::uses_axis(load, op.vector_axis)) continue;
    const sym::Expr position =
        tensor::linear_index(load->indices, tensor::strides_of(group[load->source]));
    if (sym::stride_of(position, tensor::output_axis_name(depth)) == 1)
      cache_read(group, stage, op.body, depth);
  }
}

// Says whether the panels `stage` are a copy of the stage before them.
bool is_transposed(const Function& group, Value stage) {
  return group[stage].role == Role::panels && group[stage].operands == std::vector{stage - 1} &&
         group[stage - 1].kind == tensor::OpKind::compute;
}

void schedule_transposed_panels(Schedule& schedule, Value stage, Loop task,
                                const target::Target& target) {
  const int across = schedule.group()[stage].vector_axis;
  const bool has_one_panel = schedule.group()[stage].shape[across - 2] == 1;
  const bool fills_vectors = schedule.group()[stage].shape[across - 1].offset() %
                                 graph::vector_lanes(target, DType::f32) ==
                             0;
  schedule.compute_at(stage, task);
  transpose_in_registers(
      schedule, Schedule::axis(stage, across - 1), Schedule::axis(stage, across),
      fills_vectors ? target.machine.vector_bytes : tuning::transposed_register_bytes);
  schedule.compute_at(stage - 1, has_one_panel ? task : Schedule::axis(stage, across - 2));
  schedule_stage(schedule, stage - 1, target);
}

Scheduled schedule_chain(Function group, const Configuration& configuration,
                         const target::Target& target) {
  stage_transposed_panels(group);
  const Value last = find_epilogue(group).value().first;
  Schedule schedule(std::move(group));
  const Value result = schedule.result();
  const Op& op = schedule.group()[last];
  const Axes axes = axes_of(op);
  const auto loop_of = [&](int axis) { return consumer_loop(schedule, last, axis, result); };

  const Loop row = axes.row < 0 ? schedule.outermost_unit_loop(result) : loop_of(axes.row);
  const Split block = schedule.split(
      row, rows_of_tile(schedule.group(), last, target) *
               schedule.parameter(configuration.interleaved, tuning::chain_most_tiles));
  const Split blocks = schedule.split(block.outer, schedule.parameter(configuration.task_length));
  std::vector<Loop> outer;
  outer.reserve(axes.outer.size() + 1);
  for (const int axis : axes.outer) outer.push_back(loop_of(axis));
  outer.push_back(blocks.outer);
  const Loop task = schedule.merge(outer);
  move_outermost(schedule, {task, blocks.inner, block.inner});
  schedule.bind_tasks(task);
  vectorize(schedule, loop_of(op.vector_axis), map_lanes(op, target));

  for (const Value stage : stages_of(schedule.group())) {
    if (stage == result || is_transposed(schedule.group(), stage + 1)) continue;
    if (is_transposed(schedule.group(), stage)) {
      schedule_transposed_panels(schedule, stage, task, target);
      continue;
    }
    const Op& part = schedule.group()[stage];
    schedule.compute_at(stage, part.role == Role::panels ? task : blocks.inner);
    schedule.pad_rows(stage);
    if (stage == last) continue;
    if (part.role == Role::scores) {
      tile_contraction(schedule, stage, target, {}, rows_of_tile(schedule.group(), last, target));
      continue;
    }
    if (part.role == Role::maximum || part.role == Role::total) {
      reduce_along_row(schedule, stage, 0, target);
      continue;
    }
    schedule_stage(
        schedule, stage, target,
        tensor::is_statistic(part.role) ? graph::long_axes(part.shape) : std::vector<int>{});
  }
  const TileLoops loops = tile_contraction(schedule, last, target, configuration.k_blocking);
  if (loops.k_blocks) take_softmax_online(schedule, *loops.k_blocks);
  return {"chain", std::move(schedule)};
}

Scheduled apply(Function group, const Configuration& configuration, const target::Target& target) {
  if (configuration.piece_keys > 0) return apply_decode(std::move(group), configuration, target);
  if (tensor::kind_of(group) == tensor::GroupKind::attention) defer_normalization(group);
  return schedule_chain(std::move(group), configuration, target);
}

Scheduled apply_rounded(Function group, const Configuration& configuration,
                        const target::Target& target) {
  if (configuration.piece_keys > 0) return apply_decode(std::move(group), configuration, target);
  defer_normalization(group);
  round_attention(group, target);
  Configuration in_words = configuration;
  in_words.k_blocking.length /= 2;
  return schedule_chain(std::move(group), in_words, target);
}

}  // namespace

const Family chain_family{candidates, apply};
const Family rounded_attention_family{candidates, apply_rounded};

}  // namespace anyshape::schedule::cpu
