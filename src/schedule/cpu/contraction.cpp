// GEMMs and convolutions. A task is a block of rows by a few panels: each panel stays in the L1
// cache while the block's register tiles pass, and the block in the L2 cache while the panels do.

#include "graph/analysis/contraction.h"

#include <algorithm>

#include "graph/select/streams.h"
#include "schedule/cpu/families.h"
#include "schedule/cpu/split_k.h"
#include "schedule/cpu/stages.h"
#include "schedule/restructure.h"
#include "sym/estimate.h"
#include "target/tuning/cpu_schedules.h"
#include "tensor/rewrite.h"
#include "tensor/strides.h"

namespace anyshape::schedule::cpu {

using tensor::Function;
using tensor::Op;
using tensor::Role;
using tensor::ScalarOp;
using tensor::Value;

namespace {

// The row axes that are flattened into M. Finding a row's address takes divisions unless the axes
// are contiguous in memory, so with a short K only those are.
std::vector<int> flat_row_axes(const Function& group, const Op& op) {
  const graph::Contraction contraction = graph::match_contraction(op).value();
  const std::vector<int>& axes = contraction.row_axes;
  if (axes.size() < 2 ||
      sym::estimate(sym::product(op.reduction)) >= tuning::least_k_to_flatten_rows) {
    return axes;
  }
  const sym::Expr position = tensor::linear_index(
      contraction.rows->indices, tensor::strides_of(group[contraction.rows->source]));
  auto first = axes.end() - 1;
  for (; first != axes.begin() && contraction.rows->guards.empty(); --first) {
    const auto inner = sym::stride_of(position, tensor::output_axis_name(*first));
    const auto outer = sym::stride_of(position, tensor::output_axis_name(*(first - 1)));
    if (!inner || outer != *inner * op.shape[*first]) break;
  }
  return {first, axes.end()};
}

// Whether the right factor is decoded from narrow panels, and the left one is a plain load.
bool has_narrow_panels(const Op& op) {
  return op.body->op == ScalarOp::mul && op.body->operands[0]->op == ScalarOp::load &&
         op.body->operands[1]->op != ScalarOp::load;
}

// Adds a stage that decodes the narrow panels, which the contraction then only loads.
Function with_decoded_panels(Function group) {
  const Value stage = tensor::stage_with(group, Role::contraction);
  const int64_t width = panel_width_of(group, stage);
  tensor::rewrite_ops(group, [&](Function& result, Op op, Value old) {
    if (old == stage) {
      const graph::Contraction contraction = graph::match_contraction(op).value();
      const tensor::Scalar columns =
          graph::add_panels(result, op, contraction, width, op.reduction, op.body->operands[1]);
      Op& panels = result[columns->source];
      panels.strides = tensor::row_major_strides(panels.shape);
      panels.role = Role::panels;
      op.body = contraction.rows * columns;
    }
    return result.add(std::move(op));
  });
  return group;
}

// Chooses the K blocking, and the block of M and N that a task takes.
Configuration choose_blocks(const Function& group, const target::Target& target) {
  const Value stage = tensor::stage_with(group, Role::contraction);
  const Op& op = group[stage];
  const int64_t width = panel_width_of(group, stage);
  const int64_t height = tile_height(group, stage, target);
  const KBlocking k_blocking = choose_k_blocking(op, width, target.machine);
  const int64_t k_block = k_blocking.length;

  const std::vector<int> row_axes = flat_row_axes(group, op);
  std::vector<int> outer_axes = graph::long_axes(op.shape);
  std::erase_if(outer_axes, [&](int axis) {
    return axis == op.vector_axis || std::ranges::count(row_axes, axis) > 0;
  });
  const sym::Expr k = sym::max(sym::product(op.reduction), 1) * k_iteration_cost(op);
  const sym::Expr tiles = sym::ceil_div(count_of(op, row_axes), height);
  const sym::Expr panels = sym::ceil_div(op.shape[op.vector_axis], width);
  const sym::Expr all_panels = panels * count_of(op, outer_axes);

  const sym::Expr cached_tiles = sym::floor_div(
      tuning::gemm_block_elements(target.machine) / height, k_block > 0 ? k_block : k);
  // Split M across threads only when there are too few N panels to keep them all busy.
  const sym::Expr m_blocks =
      sym::ceil_div(threads() * tuning::gemm_tasks_per_thread, sym::max(all_panels, 1));
  const sym::Expr most_tiles =
      sym::min(sym::min(sym::max(cached_tiles, tuning::gemm_least_block_tiles),
                        sym::ceil_div(tiles, sym::max(m_blocks, 1))),
               tuning::gemm_most_block_tiles);
  const sym::Expr task_tiles = even_pieces(tiles, sym::max(most_tiles, 1));

  const sym::Expr block_tiles = clamped(task_tiles, tuning::gemm_most_block_tiles);
  sym::Expr least_panels =
      sym::ceil_div(tuning::gemm_least_task_multiply_adds, block_tiles * height * width * k);
  if (k_block > 0) {
    const sym::Expr spare = sym::floor_div(all_panels * sym::ceil_div(tiles, block_tiles),
                                           threads() * tuning::k_blocked_tasks_per_thread);
    least_panels = sym::max(least_panels, sym::min(spare, tuning::k_blocked_most_task_panels));
  }
  return {.task_length = task_tiles,
          .task_panels = even_pieces(panels, sym::max(least_panels, 1)),
          .k_blocking = k_blocking};
}

std::vector<Configuration> candidates(const Function& group, const target::Target& target) {
  const Value stage = tensor::stage_with(group, Role::contraction);
  const Op& op = group[stage];
  Configuration direct = choose_blocks(group, target);
  if (!has_narrow_panels(op)) return with_split_k(group, target, direct);
  if (widens_for_free(op, target)) return {direct};

  // One tile of rows decodes the weights in its registers. Several tiles share each panel, so it is
  // decoded once for all. A convolution over a few pixels is too rare for a kernel of its own.
  const sym::Expr rows = count_of(op, graph::match_contraction(op).value().row_axes);
  direct.condition = op.reduction.size() > 1 && !rows.is_constant()
                         ? Condition::never()
                         : Condition::at_most(rows, tile_height(group, stage, target));
  Configuration decoded = choose_blocks(with_decoded_panels(group), target);
  decoded.decodes_panels = true;
  return {direct, decoded};
}

void schedule_decoding(Schedule& schedule, Value panels, const target::Target& target) {
  const Op& op = schedule.group()[panels];
  const Split k = schedule.split(Schedule::axis(panels, op.rank() - 2),
                                 tuning::panel_decoding_unroll, Tail::peel);
  const Split vectors =
      schedule.split(Schedule::axis(panels, op.rank() - 1), graph::vector_lanes(target, op.type));
  schedule.unroll(k.inner);
  schedule.unroll(vectors.outer);
  schedule.vectorize(vectors.inner);
}

Scheduled apply(Function group, const Configuration& configuration, const target::Target& target) {
  if (configuration.split_k > 1) return apply_split_k(std::move(group), configuration, target);
  if (configuration.decodes_panels) group = with_decoded_panels(std::move(group));
  const auto [stage, runs] = find_epilogue(group).value();
  const std::vector<int> row_axes = flat_row_axes(group, group[stage]);
  ResultLoops loops =
      sort_loops(group[stage], tensor::stage_with(group, Role::epilogue), runs, row_axes);
  flatten_axes(group, stage, row_axes);
  Schedule schedule(std::move(group));
  const Op& op = schedule.group()[stage];
  const sym::Expr task_tiles =
      schedule.parameter(configuration.task_length, tuning::gemm_most_block_tiles);
  const sym::Expr task_panels = schedule.parameter(configuration.task_panels);

  if (loops.rows.empty()) loops.rows = {schedule.outermost_unit_loop(schedule.result())};
  const Loop rows = schedule.merge(loops.rows);
  const EpilogueLoops tiles =
      tile_epilogue(schedule, stage, rows, schedule.merge(loops.columns), target);
  const Split tile = schedule.split(tiles.tile, task_tiles);
  const Split panel = schedule.split(tiles.panel, task_panels);
  loops.outer.insert(loops.outer.end(), {tile.outer, panel.outer});
  const Loop task = schedule.merge(loops.outer);
  move_outermost(schedule, {task, panel.inner, tile.inner});
  schedule.bind_tasks(task);

  const int64_t width = panel_width_of(schedule.group(), stage);
  const sym::Expr k = sym::product(op.reduction);
  const int64_t k_block = configuration.k_blocking.length;
  schedule.compute_at(stage, k_block > 0 ? task : tile.inner);
  const TileLoops inner = tile_contraction(schedule, stage, target, configuration.k_blocking);
  if (const Value panels = tensor::find_stage(schedule.group(), Role::panels); panels >= 0) {
    schedule.compute_at(panels, k_block > 0 ? inner.panel : panel.inner);
    schedule_decoding(schedule, panels, target);
  } else if ((decodes_in_registers(op) && !widens_for_free(op, target)) ||
             has_costly_k_iterations(op)) {
    prefetch_narrow_panels(schedule, inner, k_block > 0 ? 0 : schedule.position(tile.inner),
                           k_block > 0 ? 1 : task_tiles, target.machine);
  } else if (k_block > 0) {
    // After the task's last panel comes the next K block of its first.
    const sym::Expr next = sym::select(task_panels - 2 - schedule.position(inner.panel), k,
                                       k_block / graph::streams_of(op) - (task_panels - 1) * k);
    prefetch_panel(schedule, inner, schedule.position(inner.tile), task_tiles, next * width);
  } else if (sym::estimate(k * op.shape[op.vector_axis]) >
             static_cast<double>(target.machine.l1_words())) {
    // Smaller weights stay in the L1 cache, and need no prefetch.
    prefetch_panel(schedule, inner, schedule.position(tile.inner), task_tiles, k * width);
  }
  return {"contraction", std::move(schedule)};
}

}  // namespace

const Family contraction_family{candidates, apply};

}  // namespace anyshape::schedule::cpu
