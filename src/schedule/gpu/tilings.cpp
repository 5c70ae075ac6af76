#include "schedule/gpu/tilings.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/text.h"
#include "graph/analysis/contraction.h"
#include "schedule/stages.h"
#include "sym/estimate.h"

namespace anyshape::schedule::gpu {

using tensor::Function;
using tensor::Op;
using Kind = Tiling::Kind;

namespace {

// Up to this many rows, a contraction is bound by reading its columns, and tiles would be mostly
// idle.
constexpr int64_t reduced_rows = 4;
// A kernel for a few rows makes many more workgroups than tiles do, which pays for reading the
// columns up to four times.
constexpr int64_t few_rows = 8;
constexpr int64_t most_few_rows = 4 * few_rows;
constexpr int64_t least_few_rows_steps = 2 * most_step_lanes;
constexpr int64_t most_few_rows_steps = int64_t{32} * 1024;

constexpr int64_t tall_tile_rows = 128;
constexpr double least_tall_steps = 128;
constexpr int64_t least_split_steps = 2048;
constexpr int64_t least_piece_steps = 512;
constexpr int64_t most_pieces = 8;

// 1 if the steps cannot be shared evenly, in whole tiles.
int64_t pieces_for(int64_t steps, int64_t last_axis) {
  if (steps < least_split_steps) return 1;
  int64_t pieces = most_pieces;
  while (pieces > 1 &&
         (steps < pieces * least_piece_steps || last_axis % (pieces * tile_steps) != 0)) {
    pieces /= 2;
  }
  return pieces;
}

std::string name_of(const Tiling& tiling) {
  if (tiling.kind == Kind::reduction) return "";
  return tiling.kind == Kind::split ? "split" : std::to_string(tiling.rows);
}

std::vector<Tiling> as_forced(std::vector<Tiling> tilings) {
  const char* value = std::getenv("ANYSHAPE_GPU_TILES");
  const std::string forced = value == nullptr ? "" : value;
  if (forced.empty()) return tilings;
  const std::vector<std::string> names{"1", std::to_string(few_rows),
                                       std::to_string(usual_tile_rows),
                                       std::to_string(tall_tile_rows), "split"};
  if (std::ranges::count(names, forced) == 0) {
    fail(ErrorCode::invalid_input, "ANYSHAPE_GPU_TILES is '{}', but must be one of {}", forced,
         join(names));
  }
  const auto found = std::ranges::find(tilings, forced, name_of);
  if (found == tilings.end()) return tilings;
  return {{found->kind, found->rows, 0, found->pieces}};
}

}  // namespace

std::vector<Tiling> tilings_for(const Function& group, tensor::Value stage) {
  const Op& op = group[stage];
  const std::vector<int> step_axes = graph::long_axes(op.reduction);
  if (Function alone = group; step_axes.empty() || !find_epilogue(alone)) {
    return {{Kind::reduction, 1}};
  }
  const graph::Contraction contraction = graph::match_contraction(op).value();
  const Op& panels = group[contraction.columns->source];
  const sym::Expr width = panels.shape.back();
  const sym::Expr rows = count_of(op, contraction.row_axes);
  const sym::Expr tiles_across = sym::ceil_div(op.shape[contraction.column_axis], width) *
                                 count_of(op, contraction.batch_axes);
  const auto tiles = [&](int64_t height) { return sym::ceil_div(rows, height) * tiles_across; };

  // Steps are dealt out only where the group is the product with stored panels, and its epilogue.
  const sym::Expr all_steps = sym::product(op.reduction);
  const bool is_alone = panels.kind == tensor::OpKind::input && stages_of(group)[0] == stage;
  const int64_t steps = is_alone ? all_steps.constant().value_or(0) : 0;

  std::vector<Tiling> tilings;
  if (step_axes.size() == 1 && steps % most_step_lanes == 0 && steps >= least_few_rows_steps &&
      steps <= most_few_rows_steps) {
    tilings.push_back({Kind::few_rows, 1, 1 - rows});
    tilings.push_back({Kind::few_rows, few_rows, most_few_rows - rows});
  } else if (step_axes.size() == 1 || rows.is_constant()) {
    // A convolution over an image of a few pixels is too rare for a kernel of its own.
    tilings.push_back({Kind::reduction, 1, reduced_rows - rows});
  }
  if (contraction.row_axes.empty()) return {{tilings[0].kind, 1}};

  // Steps are split while some compute units would get no tile, and tiles are tall while each
  // still gets two.
  const sym::Expr units = threads();
  if (const int64_t pieces = pieces_for(steps, op.reduction[step_axes.back()].offset());
      pieces > 1) {
    tilings.push_back({Kind::split, usual_tile_rows, units - 1 - tiles(usual_tile_rows), pieces});
  }
  if (width == usual_tile_rows && sym::estimate(all_steps) >= least_tall_steps) {
    tilings.push_back({Kind::tiles, tall_tile_rows,
                       sym::min(rows - tall_tile_rows, tiles(tall_tile_rows) - 2 * units)});
  }
  tilings.push_back({Kind::tiles});
  return as_forced(std::move(tilings));
}

}  // namespace anyshape::schedule::gpu
