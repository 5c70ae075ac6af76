#include "schedule/cpu/tiles.h"

#include <algorithm>
#include <set>
#include <string>

#include "base/error.h"
#include "graph/analysis/contraction.h"
#include "graph/select/streams.h"
#include "schedule/cpu/stages.h"
#include "target/tuning/micro_kernel.h"
#include "tensor/strides.h"
#include "tensor/tile.h"

namespace anyshape::schedule::cpu {

using tensor::Function;
using tensor::Op;
using tensor::Value;

namespace {

graph::Contraction contraction_of(const Op& op) {
  auto contraction = graph::match_contraction(op);
  if (!contraction) internal_error("a stage was taken for a contraction");
  return std::move(*contraction);
}

// Whether `reduction_axis` slides along the rows of a tile, as a convolution's window does.
bool is_window(const graph::Contraction& contraction, int reduction_axis) {
  const std::vector<sym::Expr>& indices = contraction.rows->indices;
  return std::any_of(indices.begin(), indices.end(), [&](const sym::Expr& index) {
    return !contraction.row_axes.empty() &&
           sym::depends_on(index, tensor::reduction_axis_name(reduction_axis)) &&
           sym::depends_on(index, tensor::output_axis_name(contraction.row_axes.back()));
  });
}

int64_t k_unroll(const Op& op) {
  if (has_costly_k_iterations(op)) return 1;
  return decodes_in_registers(op) ? tuning::decoding_k_unroll : tuning::micro_kernel_k_unroll;
}

// Unrolls the innermost of `loops.reduction` where that pays, and gives the loop that is then
// innermost. `loops.reduction` keeps only the serial loops.
Loop unroll_k(Schedule& schedule, const graph::Contraction& contraction, TileLoops& loops) {
  const Loop k = loops.reduction.back();
  const Op& op = schedule.group()[k.stage];
  const int axis = graph::long_axes(op.reduction).back();
  // Unrolled along a window, the tile's rows would share their loads, and run out of registers.
  if (is_window(contraction, axis) || has_costly_k_iterations(op)) return k;
  const sym::Expr& extent = op.reduction[axis];
  if (loops.reduction.size() > 1 && extent.is_constant() &&
      extent.offset() <= tuning::longest_unrolled_k_axis) {
    schedule.unroll(k);
    loops.reduction.pop_back();
    return k;
  }
  const Split iterations = schedule.split(k, k_unroll(op), Tail::peel);
  schedule.unroll(iterations.inner);
  loops.reduction.back() = iterations.outer;
  return iterations.inner;
}

}  // namespace

int64_t panel_width_of(const Function& group, Value contraction) {
  return group[contraction_of(group[contraction]).columns->source].shape.back().offset();
}

int64_t tile_height(const Function& group, Value contraction, const target::Target& target) {
  const Op& op = group[contraction];
  if ((decodes_in_registers(op) && !widens_for_free(op, target)) || has_costly_k_iterations(op))
    return tuning::rows_beside_quantized_weights;
  return graph::tile_rows(target, tensor::thread_tile_operation(op.body, target),
                          panel_width_of(group, contraction));
}

bool decodes_in_registers(const Op& op) {
  return op.type == DType::f32 && !graph::is_product_of_loads(op) &&
         op.body->op != tensor::ScalarOp::tile;
}

bool widens_for_free(const Op& op, const target::Target& target) {
  if (op.body->op != tensor::ScalarOp::mul) return false;
  const tensor::Scalar& weight = op.body->operands[1];
  return target.machine.widens_beside_products && weight->op == tensor::ScalarOp::cast &&
         weight->operands[0]->op == tensor::ScalarOp::load &&
         weight->operands[0]->type == DType::f16;
}

int64_t k_iteration_cost(const Op& op) {
  const target::TileOperation* operation = tensor::named_tile_operation(op.body);
  if (operation == nullptr) return 1;
  return int64_t{operation->cost} * tensor::count_applications(*operation, op.body);
}

bool has_costly_k_iterations(const Op& op) { return k_iteration_cost(op) > 1; }

KBlocking choose_k_blocking(const Op& op, int64_t width, const target::Machine& machine) {
  const int64_t whole_panel_elements = machine.l2_words() / tuning::whole_panels_in_l2;
  if (sym::product(op.reduction).range().max <= whole_panel_elements / width) return {};
  const int64_t most = whole_panel_elements * tuning::k_block_percent / 100 / width;
  const std::vector<int> axes = graph::long_axes(op.reduction);
  const sym::Expr& last = op.reduction[axes.back()];
  if (!last.is_constant()) return {most, axes.back()};
  if (last.offset() > most) {
    return {sym::round_up(even_pieces(last, most), tuning::decoding_k_unroll).offset(),
            axes.back()};
  }
  // A block is as many of the innermost reduction axes as fit.
  KBlocking blocking{1};
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    const int64_t extent = op.reduction[*axis].range().max;
    if (!op.reduction[*axis].is_constant() || extent > most / blocking.length) break;
    blocking = {blocking.length * extent, *axis};
  }
  return blocking.length >= most / tuning::most_k_block_shortfall ? blocking : KBlocking{};
}

TileLoops tile_contraction(Schedule& schedule, Value stage, const target::Target& target,
                           const KBlocking& blocking, int64_t block_rows) {
  const Op& op = schedule.group()[stage];
  const graph::Contraction contraction = contraction_of(op);
  const int64_t width = panel_width_of(schedule.group(), stage);
  const Loop row = contraction.row_axes.empty()
                       ? schedule.outermost_unit_loop(stage)
                       : Schedule::axis(stage, contraction.row_axes.back());
  int64_t height = tile_height(schedule.group(), stage, target);
  if (block_rows > height) height = even_pieces(block_rows, height).offset();
  const Split rows = schedule.split(row, height, Tail::every);
  const Split columns =
      schedule.split(Schedule::axis(stage, contraction.column_axis), width, Tail::peel);

  TileLoops loops{columns.outer, rows.outer, {}, 1, 0};
  std::vector<Loop> order;
  for (const int axis : graph::long_axes(op.reduction)) {
    const Loop loop = schedule.reduction_axis(stage, axis);
    (axis < blocking.first_axis ? order : loops.reduction).push_back(loop);
    if (axis < blocking.first_axis) continue;
    loops.depth *= op.reduction[axis];
    loops.k_index =
        loops.k_index * op.reduction[axis] + tensor::reduction_axis(axis, op.reduction[axis]);
  }
  if (blocking.length > 0 && loops.depth != blocking.length) {
    const Split blocks = schedule.split(loops.reduction.at(0), blocking.length);
    order.push_back(blocks.outer);
    loops.k_blocks = blocks.outer;
    loops.reduction = {blocks.inner};
    loops.depth = blocking.length;
    loops.k_index = loops.k_index - schedule.position(blocks.outer) * blocking.length;
  }
  order.insert(order.end(), {columns.outer, rows.outer});
  order.insert(order.end(), loops.reduction.begin(), loops.reduction.end());
  move_innermost(schedule, order);
  schedule.tensorize(rows.inner, columns.inner, unroll_k(schedule, contraction, loops),
                     tensor::thread_tile_operation(op.body, target), target);
  return loops;
}

void prefetch_panel(Schedule& schedule, const TileLoops& loops, const sym::Expr& tile,
                    const sym::Expr& tiles, const sym::Expr& distance) {
  const Op& op = schedule.group()[loops.panel.stage];
  const tensor::Scalar panels = contraction_of(op).columns;
  const int64_t width = panel_width_of(schedule.group(), loops.panel.stage);
  const sym::Expr element =
      tensor::linear_index(panels->indices, tensor::strides_of(schedule.group()[panels->source]));
  // A panel that serves one tile is read as fast as memory delivers it, and fetching the next at
  // the same time would only slow that down. With more tiles, each fetches its share of the next
  // panel, `pace` elements for each K index.
  const sym::Expr has_time = schedule.parameter(tiles, 2) - 1;
  const sym::Expr pace =
      schedule.parameter(sym::ceil_div(width, tiles) * has_time + 1, width + 1) - 1;
  const int64_t streams = graph::streams_of(op);
  const auto in_stream = [&](const sym::Expr& k) { return sym::floor_div(k, streams); };
  const sym::Expr next = element - in_stream(loops.k_index) * width + has_time * distance +
                         (tile * in_stream(loops.depth) + in_stream(loops.k_index)) * pace;
  // An iteration fetches two lines: one of each stream, or two of the only one.
  const sym::Expr apart =
      streams > 1 ? in_stream(op.reduction[0]) * width : pace * (tuning::micro_kernel_k_unroll / 2);
  schedule.prefetch(loops.reduction.back(), panels->source, next);
  schedule.prefetch(loops.reduction.back(), panels->source, next + apart);
}

void prefetch_narrow_panels(Schedule& schedule, const TileLoops& loops, const sym::Expr& tile,
                            const sym::Expr& tiles, const target::Machine& machine) {
  const Op& op = schedule.group()[loops.panel.stage];
  const int last = static_cast<int>(op.reduction.size()) - 1;
  const std::string k = tensor::reduction_axis_name(last);
  const int64_t k_per_iteration = k_unroll(op);
  const int64_t iterations =
      sym::ceil_div(op.reduction[last], k_per_iteration).constant().value_or(0);
  const bool shares_next = last == 0 && k_per_iteration == 1 && iterations > 0;
  // Models with blocks of 4 bits are mostly far larger than the caches.
  const bool has_blocks = shares_next && decodes_in_registers(op);
  const kernel::Reuse reuse = has_blocks ? kernel::Reuse::none : kernel::Reuse::likely;
  const int64_t lead =
      has_blocks ? tuning::prefetched_blocks : tuning::narrow_panel_prefetch_iterations;
  std::set<Value> seen;
  for (const tensor::Scalar& load : tensor::loads_in(op.body)) {
    if (!graph::uses_axis(load, op.vector_axis) || !seen.insert(load->source).second) continue;
    const sym::Expr element =
        tensor::linear_index(load->indices, tensor::strides_of(schedule.group()[load->source]));
    const sym::Expr start = sym::substitute(element, {{k, 0}});
    const int64_t step =
        (sym::substitute(element, {{k, k_per_iteration}}) - start).constant().value_or(0);
    if (step <= 0) continue;
    sym::Expr next = element + step * lead;
    if (shares_next) {
      const sym::Expr has_time = schedule.parameter(tiles, 2) - 1;
      const sym::Expr pace = schedule.parameter(sym::ceil_div(step, tiles), step);
      next = start + step * (lead + has_time * std::max<int64_t>(iterations - lead, 0)) +
             (tile * iterations + loops.k_index) * pace;
    }
    for (int64_t offset = 0; offset < step;
         offset += machine.cache_line_bytes / size_of(load->type)) {
      schedule.prefetch(loops.reduction.back(), load->source, next + offset, reuse);
    }
  }
}

EpilogueLoops tile_epilogue(Schedule& schedule, Value stage, Loop rows, Loop columns,
                            const target::Target& target) {
  const Op& op = schedule.group()[stage];
  const int64_t width = panel_width_of(schedule.group(), stage);
  const bool in_registers =
      sym::product(op.reduction).range().max <= tuning::longest_k_for_register_epilogue &&
      !has_costly_k_iterations(op) &&
      graph::count_nodes(schedule.group()[rows.stage].body) <= tuning::most_register_epilogue_nodes;
  const Split row = schedule.split(rows, tile_height(schedule.group(), stage, target),
                                   in_registers ? Tail::every : Tail::guard);
  const Split column = schedule.split(columns, width, Tail::peel);
  const Split vectors = schedule.split(column.inner, graph::vector_lanes(target, op.type));
  move_innermost(schedule, {column.outer, row.outer, row.inner, vectors.outer, vectors.inner});
  if (in_registers) schedule.unroll(row.inner);
  schedule.unroll(vectors.outer);
  schedule.vectorize(vectors.inner);
  return {column.outer, row.outer};
}

}  // namespace anyshape::schedule::cpu
