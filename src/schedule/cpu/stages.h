#pragma once

// What the CPU families share: the inner loops of each kind of stage, and the making of tasks.

#include <optional>
#include <vector>

#include "graph/access.h"
#include "module/target.h"
#include "schedule/schedule.h"

namespace anyshape::schedule::cpu {

std::vector<tensor::Value> stages_of(const tensor::Function& group);
/// Makes sure that an elementwise result consumes the last reduction, and gives that reduction and
/// how it is read. Nothing if the result reads none in that way.
std::optional<std::pair<tensor::Value, graph::AxisRuns>> find_epilogue(tensor::Function& group);

/// Splits `loop` into vectors, which become the innermost loop. Gives the loop over them.
Loop vectorize(Schedule& schedule, Loop loop, int64_t lanes);
/// The lanes for an elementwise stage: two registers, whose chains of operations then overlap.
int64_t map_lanes(const tensor::Op& op, const module::Target& target);
/// Makes `loops` the outermost, in this order.
void move_outermost(Schedule& schedule, std::vector<Loop> loops);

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
DepthCut choose_depth_cut(const tensor::Op& op, int64_t width);

TileLoops tile_contraction(Schedule& schedule, tensor::Value stage, const module::Target& target,
                           const DepthCut& cut = {});
int64_t panel_width_of(const tensor::Function& group, tensor::Value contraction);

/// While a panel serves `tiles` tiles, of which this is number `tile`, fetches the one that lies
/// `distance` elements further on, at an even pace.
void prefetch_panel(Schedule& schedule, const TileLoops& loops, const sym::Expr& tile,
                    const sym::Expr& tiles, const sym::Expr& distance);

/// The inner loops of any stage. Along `row_axes` its box is short, so no vector runs along them.
void schedule_stage(Schedule& schedule, tensor::Value stage, const module::Target& target,
                    const std::vector<int>& row_axes = {});

sym::Expr threads();
/// The length of pieces of `extent` that are even, and at most `most` long.
sym::Expr even_pieces(const sym::Expr& extent, const sym::Expr& most);

/// An outer loop of the result, with its number of turns.
struct Counted {
  Loop loop;
  sym::Expr turns;
};
/// Shares `loops` between tasks. Each takes enough turns of the last to be worth its cost, if a
/// turn is `work` elements. Gives the loop over those turns.
Loop bind_outer_loops(Schedule& schedule, std::vector<Counted> loops, const sym::Expr& work);

}  // namespace anyshape::schedule::cpu
