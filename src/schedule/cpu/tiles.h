#pragma once

// The GEMM micro-kernel: the register tile that every contraction of every CPU family runs on.

#include <vector>

#include "schedule/schedule.h"
#include "target/target.h"

namespace anyshape::schedule::cpu {

/// A contraction's loops, outermost first: any other axes, `panel`, `tile`, the reduction, and a
/// register tile.
struct TileLoops {
  Loop panel;
  Loop tile;
  std::vector<Loop> reduction;
  /// The steps of the reduction that a tile takes at a time, and which of them it is at.
  sym::Expr depth;
  sym::Expr step;
};

/// How a long sum is cut into pieces whose part of a panel stays in the nearest caches. The loops
/// over the pieces go outside `panel`.
struct DepthCut {
  int64_t steps = 0;  ///< In a piece; 0 for no cut.
  /// The reduction axes before this one count pieces, and it is split if `steps` is shorter.
  int first_axis = 0;
};
DepthCut choose_depth_cut(const tensor::Op& op, int64_t width, const target::Machine& machine);

TileLoops tile_contraction(Schedule& schedule, tensor::Value stage, const target::Target& target,
                           const DepthCut& cut = {});
int64_t panel_width_of(const tensor::Function& group, tensor::Value contraction);
int64_t tile_height(const tensor::Function& group, tensor::Value contraction,
                    const target::Target& target);
/// Whether a contraction's term turns codes into float32.
bool decodes_in_registers(const tensor::Op& op);
/// The cost of the tile operations in one step of a contraction, where a multiply-add has 1.
int64_t cost_of_step(const tensor::Op& op);
/// Whether a step is several instructions for each result, which need registers and no unrolling.
bool has_long_steps(const tensor::Op& op);

/// While a panel serves `tiles` tiles, of which this is number `tile`, fetches the one that lies
/// `distance` elements further on, at an even pace.
void prefetch_panel(Schedule& schedule, const TileLoops& loops, const sym::Expr& tile,
                    const sym::Expr& tiles, const sym::Expr& distance);

/// For narrow panels, which one tile gets through too quickly for that: fetches what lies a fixed
/// way ahead in each.
void prefetch_codes(Schedule& schedule, const TileLoops& loops, const target::Machine& machine);

struct EpilogueLoops {
  Loop panel;
  Loop tile;
};
/// Cuts the loops of the epilogue of `stage` into the same tiles, and makes them its innermost.
EpilogueLoops tile_epilogue(Schedule& schedule, tensor::Value stage, Loop rows, Loop columns,
                            const target::Target& target);

}  // namespace anyshape::schedule::cpu
