// All threads fetch the operands' tiles into workgroup memory, where a window's borders and a
// softmax are dealt with; subgroups multiply them; and the sums pass through workgroup memory
// again, so that any epilogue can follow, and stores whole rows.
//
// Rows are padded to avoid bank conflicts. A swizzle would save that memory, but SPIR-V's matrix
// loads take only a stride.

#include "schedule/gpu/matrices.h"

#include <algorithm>
#include <bit>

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

// What a thread moves at a time: sixteen bytes. Rows in workgroup memory are padded by as much.
constexpr int64_t vector_bytes = 16;
constexpr int64_t results_a_vector = 4;
// In MFMA, 16 lanes at a time load this much from a row each, so such rows are padded by as much.
constexpr int64_t mfma_bytes_a_lane = 8;
// The vectors of results whose loads are in flight together. The epilogue's code grows with them.
constexpr int64_t unrolled_results = 8;

// The least power of two from `least` to `most` that holds `length`, or else `most`.
int64_t side_for(const sym::Expr& length, int64_t least, int64_t most) {
  const int64_t needed = std::clamp(length.range().max, least, std::max(least, most));
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(needed)));
}

// A K tile that divides the last reduction axis needs no padding, and lies within one tap of a
// convolution's window. One that is at most half of K leaves something to pipeline.
int64_t choose_tile_k(const Op& product, int64_t least, int64_t most, int64_t usual) {
  const int64_t longest = side_for(sym::ceil_div(sym::product(product.reduction), 2), least, most);
  for (int64_t tile_k = longest; tile_k >= least; tile_k /= 2) {
    if (sym::exact_div(product.reduction.back(), tile_k)) return tile_k;
  }
  return std::clamp(usual, least, longest);
}

// An operand may lie either way round, so both its sides count as padded.
int64_t workgroup_bytes(const Configuration& tile, int64_t operand_bytes) {
  const int64_t padding = vector_bytes / operand_bytes;
  const int64_t operands =
      (tile.tile_rows + tile.tile_columns + 2 * padding) * (tile.tile_k + padding);
  const int64_t sums = tile.tile_rows * (tile.tile_columns + results_a_vector);
  return std::max(operand_bytes * operands * tile.pipeline_depth, 4 * sums);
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

// Gives neighbouring threads neighbouring vectors of a tile that is `length` long on `fast`. Gives
// the loop over a thread's vectors.
Loop share_vectors(Schedule& schedule, Loop slow, Loop fast, int64_t length, int64_t lanes) {
  const Split across = schedule.split(fast, lanes);
  const Split down = schedule.split(slow, workgroup_threads * lanes / length);
  move_innermost(schedule, {down.inner, across.outer, down.outer, across.inner});
  schedule.bind_threads({down.inner, across.outer});
  schedule.vectorize(across.inner);
  return down.outer;
}

// Whether both operands vary along K and along their own side, which is not too short.
bool has_whole_operands(const Op& product, const graph::Contraction& contraction) {
  const auto varies_along_k = [&](const Scalar& load) {
    return std::ranges::any_of(graph::long_axes(product.reduction),
                               [&](int axis) { return graph::uses_reduction_axis(load, axis); });
  };
  const auto uses = [&](int axis) { return graph::uses_axis(contraction.rows, axis); };
  return std::ranges::any_of(contraction.row_axes, uses) && varies_along_k(contraction.rows) &&
         varies_along_k(contraction.columns) &&
         count_of(product, contraction.row_axes).range().max >= tuning::least_matrix_side &&
         product.shape[contraction.column_axis].range().max >= tuning::least_matrix_side;
}

}  // namespace

const target::TileOperation* find_matrix_operation(const Op& product,
                                                   const target::Target& target) {
  const auto is_load = [](const Scalar& operand) { return operand->op == tensor::ScalarOp::load; };
  return find_tile_operation(target, [&](const target::TileOperation& operation) {
    if (operation.packing != target::Packing::fragments) return false;
    const auto operands = tensor::match_reference(operation, product.body);
    return operands && std::ranges::all_of(*operands, is_load);
  });
}

std::vector<Configuration> matrix_candidates(const Function& group, const target::Target& target,
                                             std::span<const tuning::MatrixTile> tiles) {
  const Op& product = group[stage_with(group, Role::contraction)];
  const graph::Contraction contraction = graph::match_contraction(product).value();
  const target::TileOperation* operation = find_matrix_operation(product, target);
  if (operation == nullptr || !has_whole_operands(product, contraction)) return {};
  const target::MatrixShape shape = matrix_shape(*operation, target);
  // The tiles give K in 16-bit floats, and an operand of words takes as many bytes.
  const int64_t halves = takes_words(*operation) ? 2 : 1;
  const int64_t in_registers = tuning::most_matrix_tile_k_in_registers;
  const sym::Expr rows = count_of(product, contraction.row_axes);
  const sym::Expr columns = product.shape[contraction.column_axis];
  const bool is_async = target.has(target::async_copy_feature);
  const int64_t least_side = std::max({shape.rows, shape.columns, shape.depth, 16});

  std::vector<Configuration> result;
  for (const tuning::MatrixTile& tile : tiles) {
    const int64_t most_k = (is_async ? tile.k : std::min(tile.k, in_registers)) / halves;
    Configuration candidate{
        .method = Method::matrices,
        .tile_rows = side_for(rows, least_side, tile.rows),
        .pipeline_depth = is_async ? tile.stages : 1,
        .tile_columns = side_for(columns, least_side, tile.columns),
        .tile_k = choose_tile_k(product, least_side, most_k, in_registers / halves)};
    if (workgroup_bytes(candidate, 2 * halves) > target.machine.workgroup_bytes) continue;
    const sym::Expr workgroups = sym::ceil_div(rows, candidate.tile_rows) *
                                 sym::ceil_div(columns, candidate.tile_columns) *
                                 count_of(product, contraction.batch_axes);
    // A tile that is mostly padding gains nothing from its size.
    candidate.condition = Condition::at_least(4 * workgroups, tile.least_fill * threads()) &&
                          Condition::at_least(2 * rows, candidate.tile_rows + 1);
    result.push_back(std::move(candidate));
  }
  if (!result.empty()) result.back().condition = {};
  return result;
}

void orient_matrix_operand(Function& group, Value stage, int axis) {
  Op& op = group[stage];
  const int k_axis = op.rank() - 1;
  // The bytes of a word are neighbours along K, so its words have to be too.
  store_innermost(op, op.type == DType::i32 || runs_along(group, op.body, k_axis) ? k_axis : axis);
}

void fetch_matrix_operand(Schedule& schedule, Value stage, int axis, int64_t length, int64_t tile_k,
                          const target::Target& target) {
  const Op& op = schedule.group()[stage];
  const Loop side = Schedule::axis(stage, axis);
  const Loop k = Schedule::axis(stage, op.rank() - 1);
  const int64_t lanes = vector_bytes / size_of(op.type);
  if (tensor::innermost_axis(op) == axis) {
    return schedule.unroll(share_vectors(schedule, k, side, length, lanes));
  }
  schedule.unroll(share_vectors(schedule, side, k, tile_k, lanes));
  if (target.has("mfma")) schedule.pad_rows(stage, mfma_bytes_a_lane / size_of(op.type));
}

void share_matrix_results(Schedule& schedule, Loop rows, Loop columns, int64_t height,
                          int64_t width) {
  const int64_t unrolled_rows = unrolled_results * workgroup_threads * results_a_vector / width;
  if (height > unrolled_rows) rows = schedule.split(rows, unrolled_rows).inner;
  schedule.unroll(share_vectors(schedule, rows, columns, width, results_a_vector));
}

Schedule schedule_matrices(Function group, const Configuration& configuration,
                           const target::Target& target) {
  const auto [product, runs] = find_epilogue(group).value();
  const Op original = group[product];
  const graph::Contraction contraction = graph::match_contraction(original).value();
  const int row_axis = contraction.row_axes.back();
  const int column_axis = contraction.column_axis;
  const int64_t tile_k = configuration.tile_k;

  if (!sym::exact_div(original.reduction.back(), tile_k)) flatten_reduction(group[product]);
  stage_operands(group, product, contraction,
                 [](const Scalar& factor) { return tensor::loads_in(factor).at(0); });
  const Value stage = stage_with(group, Role::contraction);
  const Value lhs = stage_with(group, Role::lhs_tile);
  const Value rhs = stage_with(group, Role::rhs_tile);
  fill_last_tile(group, stage, tile_k);
  orient_matrix_operand(group, lhs, row_axis);
  orient_matrix_operand(group, rhs, column_axis);

  Schedule schedule(std::move(group));
  ResultLoops loops = sort_loops(original, schedule.result(), runs, contraction.row_axes);
  const Split down = schedule.split(schedule.merge(loops.rows), configuration.tile_rows);
  const Split across = schedule.split(schedule.merge(loops.columns), configuration.tile_columns);
  loops.outer.insert(loops.outer.end(), {down.outer, across.outer});
  const Loop workgroup = bind_tiles(schedule, loops.outer);
  share_matrix_results(schedule, down.inner, across.inner, configuration.tile_rows,
                       configuration.tile_columns);

  schedule.compute_at(stage, workgroup);
  std::vector<Loop> order = reduction_loops(schedule, stage);
  const Split tiles = schedule.split(order.back(), tile_k);
  order.back() = tiles.outer;
  // One loop, so that the fetches can always run ahead.
  const Loop iterations = schedule.merge(order);
  schedule.tensorize(Schedule::axis(stage, row_axis), Schedule::axis(stage, column_axis),
                     tiles.inner, *find_matrix_operation(original, target), target);
  schedule.compute_at(lhs, iterations);
  schedule.compute_at(rhs, iterations);
  fetch_matrix_operand(schedule, lhs, row_axis, configuration.tile_rows, tile_k, target);
  fetch_matrix_operand(schedule, rhs, column_axis, configuration.tile_columns, tile_k, target);
  schedule.pipeline_copies(iterations, std::max<int64_t>(configuration.pipeline_depth, 2), target);
  share_statistics(schedule, lhs, row_axis, workgroup);
  return schedule;
}

}  // namespace anyshape::schedule::gpu
