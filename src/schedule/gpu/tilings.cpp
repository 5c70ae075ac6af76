// The contraction family: which kernels a GEMM or a convolution gets, and at which sizes each runs.

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/error.h"
#include "base/text.h"
#include "schedule/gpu/families.h"
#include "schedule/gpu/kernels.h"
#include "schedule/gpu/matrices.h"
#include "schedule/gpu/pieces.h"
#include "schedule/restructure.h"
#include "sym/estimate.h"
#include "target/tuning/gpu_schedules.h"

namespace anyshape::schedule::gpu {

using tensor::Function;
using tensor::Op;
using tensor::Role;

namespace {

// 1 unless K is long, and its last axis can be shared evenly in whole K tiles.
int64_t split_k_pieces(int64_t k, int64_t last_axis) {
  if (k < tuning::gpu_split_k_least_k) return 1;
  int64_t pieces = tuning::gpu_split_k_most_pieces;
  while (pieces > 1 && (k < pieces * tuning::gpu_split_k_least_piece ||
                        last_axis % (pieces * tuning::gpu_tile_k) != 0)) {
    pieces /= 2;
  }
  return pieces;
}

// As ANYSHAPE_GPU_TILES names it.
std::string name_of(const Configuration& tiling) {
  if (tiling.method == Method::unpacked) return "";
  return tiling.method == Method::split_k ? "split" : std::to_string(tiling.tile_rows);
}

std::string forced_tiling() {
  const char* value = std::getenv("ANYSHAPE_GPU_TILES");
  return value == nullptr ? "" : value;
}

// The tile on matrices that is forced, as ROWSxCOLUMNSxK/STAGES.
std::optional<tuning::MatrixTile> forced_matrix_tile() {
  const std::string forced = forced_tiling();
  const std::array<int64_t, 5> sides{16, 32, 64, 128, 256};
  for (const int64_t rows : sides) {
    for (const int64_t columns : sides) {
      for (const int64_t k : sides) {
        const std::string start = fmt::format("{}x{}x{}/", rows, columns, k);
        if (forced.size() == start.size() + 1 && forced.starts_with(start) &&
            forced.back() >= '2' && forced.back() <= '9') {
          return tuning::MatrixTile{rows, columns, k, forced.back() - '0'};
        }
      }
    }
  }
  return std::nullopt;
}

std::vector<Configuration> as_forced(std::vector<Configuration> tilings) {
  const std::string forced = forced_tiling();
  if (forced.empty() || forced_matrix_tile()) return tilings;
  const std::vector<std::string> names{"1", std::to_string(tuning::gpu_few_rows_tile),
                                       std::to_string(tuning::gpu_tile_rows),
                                       std::to_string(tuning::gpu_tall_tile_rows), "split"};
  if (std::ranges::count(names, forced) == 0) {
    fail(ErrorCode::invalid_input,
         "ANYSHAPE_GPU_TILES is '{}', but must be one of {}, or a tile on matrices such as "
         "128x128x32/4",
         forced, join(names));
  }
  const auto found = std::ranges::find(tilings, forced, name_of);
  if (found == tilings.end()) return tilings;
  found->condition = {};
  return {*found};
}

// The candidates that need no cooperative matrices.
std::vector<Configuration> tilings_for(const Function& group, const Op& op,
                                       const graph::Contraction& contraction) {
  const std::vector<int> k_axes = graph::long_axes(op.reduction);
  if (k_axes.empty()) return {{Method::unpacked}};
  const sym::Expr width = group[contraction.columns->source].shape.back();
  const sym::Expr rows = count_of(op, contraction.row_axes);
  const sym::Expr tiles_across = sym::ceil_div(op.shape[contraction.column_axis], width) *
                                 count_of(op, contraction.batch_axes);
  const auto tiles = [&](int64_t height) { return sym::ceil_div(rows, height) * tiles_across; };

  // K is shared between threads or workgroups only if it is constant, and the panels are stored.
  const sym::Expr k = sym::product(op.reduction);
  const int64_t shared_k =
      tensor::find_stage(group, Role::panels) < 0 ? k.constant().value_or(0) : 0;

  const sym::Expr compute_units = threads();
  constexpr int64_t usual = tuning::gpu_tile_rows;
  const int64_t pieces = split_k_pieces(shared_k, op.reduction[k_axes.back()].offset());

  std::vector<Configuration> tilings;
  if (k_axes.size() == 1 && shared_k % tuning::gpu_few_rows_k_threads == 0 &&
      shared_k >= tuning::gpu_few_rows_least_k && shared_k <= tuning::gpu_few_rows_most_k) {
    tilings.push_back({Method::few_rows, Condition::at_most(rows, 1)});
    const Condition has_enough_tiles =
        Condition::at_least(rows, tuning::gpu_most_few_rows + 1) &&
        Condition::at_least(tuning::gpu_few_rows_idle_units * pieces * tiles(usual), compute_units);
    tilings.push_back({Method::few_rows, !has_enough_tiles, tuning::gpu_few_rows_tile});
  } else if (k_axes.size() == 1 || rows.is_constant()) {
    // A convolution over an image of a few pixels is too rare for a kernel of its own.
    tilings.push_back({Method::unpacked, Condition::at_most(rows, tuning::gpu_most_untiled_rows)});
  }
  if (contraction.row_axes.empty()) return {{tilings[0].method}};

  constexpr int64_t tall = tuning::gpu_tall_tile_rows;
  constexpr int64_t depth = tuning::gpu_pipeline_depth;
  if (pieces > 1) {
    const Condition leaves_units_idle = !Condition::at_least(tiles(usual), compute_units);
    tilings.push_back({Method::split_k, leaves_units_idle, usual, depth, pieces});
  }
  if (width == usual && sym::estimate(k) >= tuning::gpu_tall_tile_least_k) {
    const Condition fills_the_device =
        Condition::at_least(rows, tall) &&
        Condition::at_least(tiles(tall), tuning::gpu_tall_tiles_per_compute_unit * compute_units);
    tilings.push_back({Method::tiles, fills_the_device, tall, depth});
  }
  tilings.push_back({Method::tiles, {}, usual, depth});
  return as_forced(std::move(tilings));
}

std::vector<Configuration> candidates(const Function& group, const target::Target& target) {
  const Op& op = group[tensor::stage_with(group, Role::contraction)];
  const graph::Contraction contraction = graph::match_contraction(op).value();
  std::vector<Configuration> result = tilings_for(group, op, contraction);
  if (result.back().tile_rows < tuning::gpu_tile_rows) return result;
  std::vector<Configuration> on_matrices;
  if (const auto tile = forced_matrix_tile())
    on_matrices = matrix_candidates(group, target, {&*tile, 1});
  if (on_matrices.empty()) on_matrices = matrix_candidates(group, target);
  if (on_matrices.empty()) return result;
  // Matrices take all but a single row, whose kernel is bound by reading the columns anyway.
  if (result[0].method == Method::few_rows) on_matrices.insert(on_matrices.begin(), result[0]);
  return on_matrices;
}

Scheduled apply_tiles(Function group, const Configuration& configuration,
                      const target::Target& target) {
  return {"contraction", schedule_contraction(std::move(group), configuration.tile_rows,
                                              configuration.pipeline_depth, target)};
}

Scheduled apply_split_k(Function group, const Configuration& configuration,
                        const target::Target& target) {
  split_k(group, find_epilogue(group).value().first, configuration.pieces.offset(),
          KSplit::blocked);
  return in_sequence(group, cut_after_partial(group), [&](Function piece, bool is_last) {
    return is_last ? schedule_reduction(std::move(piece), false, target)
                   : apply_tiles(std::move(piece), configuration, target);
  });
}

Scheduled apply(Function group, const Configuration& configuration, const target::Target& target) {
  switch (configuration.method) {
    case Method::unpacked:
      return named("contraction", schedule_unpacked(std::move(group), target));
    case Method::few_rows:
      return {"contraction", schedule_few_rows(std::move(group), configuration.tile_rows, target)};
    case Method::matrices:
      return {"contraction", schedule_matrices(std::move(group), configuration, target)};
    case Method::split_k:
      return apply_split_k(std::move(group), configuration, target);
    default:
      return apply_tiles(std::move(group), configuration, target);
  }
}

}  // namespace

const Family contraction_family{candidates, apply};

}  // namespace anyshape::schedule::gpu
