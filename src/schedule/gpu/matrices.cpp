// Contractions on cooperative matrices. All threads fetch the operands' tiles into workgroup
// memory, where a window's borders and a softmax are dealt with; subgroups multiply them; and the
// sums pass through workgroup memory again, so that any epilogue can follow.

#include "schedule/gpu/matrices.h"

#include <algorithm>
#include <array>
#include <utility>

#include "graph/analysis/contraction.h"
#include "schedule/gpu/kernels.h"
#include "schedule/restructure.h"
#include "target/tuning/micro_kernel.h"
#include "tensor/groups.h"
#include "tensor/strides.h"
#include "tensor/tile.h"

namespace anyshape::schedule::gpu {

using tensor::Function;
using tensor::Op;
using tensor::Role;
using tensor::Scalar;
using tensor::Value;

namespace {

// What a thread moves at a time: sixteen bytes.
constexpr int64_t operands_a_vector = 8;
constexpr int64_t results_a_vector = 4;

// The K indices that a workgroup stages at a time. It is half of the most where the sum is no
// longer than that, or where only the half divides the channels of a convolution, which can then
// keep the loops over its window.
int64_t choose_tile_k(const Op& product, const target::MatrixShape& shape) {
  constexpr int64_t most = tuning::most_matrix_tile_k;
  const int64_t half = std::max<int64_t>(most / 2, shape.depth);
  const sym::Expr& last = product.reduction.back();
  const bool suits_half = sym::product(product.reduction).range().max <= half ||
                          (sym::exact_div(last, half) && !sym::exact_div(last, most));
  return suits_half ? half : most;
}

// The row of the table that takes the term of `product` as fragments of two loads; or null.
const target::TileOperation* find_matrix_operation(const Op& product,
                                                   const target::Target& target) {
  const auto is_load = [](const Scalar& operand) { return operand->op == tensor::ScalarOp::load; };
  return find_tile_operation(target, [&](const target::TileOperation& operation) {
    if (operation.packing != target::Packing::fragments) return false;
    const auto operands = tensor::match_reference(operation, product.body);
    return operands && std::ranges::all_of(*operands, is_load);
  });
}

// Matrices have no tails, so K is rounded up to a multiple of `tile_k`, with zeros in both
// operands.
void fill_last_tile(Function& group, Value stage, int64_t tile_k) {
  pad_reduction(group[stage], tile_k);
  for (const Role role : {Role::lhs_tile, Role::rhs_tile}) {
    const Value operand = stage_with(group, role);
    pad_axis(group, operand, group[operand].rank() - 1, tile_k,
             tensor::constant_bits(group[operand].type, 0));
  }
}

// Lays an operand's tile out along the axis on which its source runs, and gives that axis.
int orient(Function& group, Value stage, int axis) {
  Op& op = group[stage];
  const int innermost = runs_along(group, op.body, axis) ? axis : op.rank() - 1;
  store_innermost(op, innermost);
  return innermost;
}

// Gives neighbouring threads neighbouring vectors of a tile that is `length` long on `fast`.
void share_vectors(Schedule& schedule, Loop slow, Loop fast, int64_t length, int64_t lanes) {
  const Split across = schedule.split(fast, lanes);
  const Split down = schedule.split(slow, workgroup_threads * lanes / length);
  move_innermost(schedule, {down.inner, across.outer, down.outer, across.inner});
  schedule.bind_threads({down.inner, across.outer});
  schedule.unroll(down.outer);
  schedule.vectorize(across.inner);
}

struct Operand {
  Value stage = 0;
  int axis = 0;  ///< Its rows or its columns.
  int64_t length = 0;
  int innermost = 0;
};

void fetch_operand(Schedule& schedule, const Operand& operand, int64_t tile_k) {
  const Loop side = Schedule::axis(operand.stage, operand.axis);
  const Loop k = Schedule::axis(operand.stage, schedule.group()[operand.stage].rank() - 1);
  if (operand.innermost == operand.axis) {
    share_vectors(schedule, k, side, operand.length, operands_a_vector);
  } else {
    share_vectors(schedule, side, k, tile_k, operands_a_vector);
  }
}

}  // namespace

std::optional<Schedule> schedule_matrices(Function group, const target::MatrixShape& shape) {
  const auto [product, runs] = find_epilogue(group).value();
  const Op original = group[product];
  const graph::Contraction contraction = graph::match_contraction(original).value();
  const target::Target target = target::matrix_target(shape);
  const target::TileOperation* operation = find_matrix_operation(original, target);
  if (operation == nullptr || contraction.row_axes.empty()) return std::nullopt;
  const int64_t width = group[contraction.columns->source].shape.back().offset();
  const int64_t tile_k = choose_tile_k(original, shape);

  if (!sym::exact_div(original.reduction.back(), tile_k)) flatten_reduction(group[product]);
  stage_operands(group, product, contraction,
                 [](const Scalar& factor) { return factor->operands[0]; });
  const Value stage = stage_with(group, Role::contraction);
  std::array<Operand, 2> operands{
      {{stage_with(group, Role::lhs_tile), contraction.row_axes.back(), tuning::matrix_tile_rows},
       {stage_with(group, Role::rhs_tile), contraction.column_axis, width}}};
  for (const Operand& operand : operands) {
    const tensor::Shape& extents = group[operand.stage].shape;
    if (extents[operand.axis].range().max < tuning::least_matrix_side || extents.back() == 1)
      return std::nullopt;
  }
  fill_last_tile(group, stage, tile_k);
  for (Operand& operand : operands) operand.innermost = orient(group, operand.stage, operand.axis);

  Schedule schedule(std::move(group));
  ResultLoops loops = sort_loops(original, schedule.result(), runs, contraction.row_axes);
  const Split down = schedule.split(schedule.merge(loops.rows), tuning::matrix_tile_rows);
  const Split across = schedule.split(schedule.merge(loops.columns), width);
  loops.outer.insert(loops.outer.end(), {down.outer, across.outer});
  const Loop workgroup = bind_tiles(schedule, loops.outer);
  share_vectors(schedule, down.inner, across.inner, width, results_a_vector);

  schedule.compute_at(stage, workgroup);
  const Split tiles = schedule.split(reduction_loops(schedule, stage).back(), tile_k);
  schedule.tensorize(Schedule::axis(stage, operands[0].axis),
                     Schedule::axis(stage, operands[1].axis), tiles.inner, *operation, target);
  for (const Operand& operand : operands) {
    schedule.compute_at(operand.stage, tiles.outer);
    fetch_operand(schedule, operand, tile_k);
  }
  share_statistics(schedule, operands[0].stage, operands[0].axis, workgroup);
  return schedule;
}

}  // namespace anyshape::schedule::gpu
