#pragma once

// The GEMM micro-kernel: the register tile that every contraction of every CPU family runs on.

#include <optional>
#include <vector>

#include "schedule/schedule.h"
#include "target/target.h"

namespace anyshape::schedule::cpu {

/// A contraction's loops, outermost first: any other axes, `panel` along N, `tile` along M, the
/// serial loops along K, and the micro-kernel.
struct TileLoops {
  Loop panel;
  Loop tile;
  std::vector<Loop> reduction;
  /// How many K indices those loops run through, and which of them they are at.
  sym::Expr depth;
  sym::Expr k_index;
  /// Where K blocking has split an axis, the loop over its blocks.
  std::optional<Loop> k_blocks;
};

/// K blocking: a long sum is taken in blocks whose part of a panel stays in the nearest caches. The
/// loops over the blocks go outside `panel`.
struct KBlocking {
  int64_t length = 0;  ///< The K indices in a block; 0 for no blocking.
  /// The reduction axes before this one count blocks, and it is split if a block is shorter.
  int first_axis = 0;
};
KBlocking choose_k_blocking(const tensor::Op& op, int64_t width, const target::Machine& machine);

/// Splits the loops of a packed contraction into tiles, and tensorizes the innermost.
/// If the stage is computed `block_rows` rows at a time, its tiles share those evenly.
TileLoops tile_contraction(Schedule& schedule, tensor::Value stage, const target::Target& target,
                           const KBlocking& blocking = {}, int64_t block_rows = 0);
int64_t panel_width_of(const tensor::Function& group, tensor::Value contraction);
int64_t tile_height(const tensor::Function& group, tensor::Value contraction,
                    const target::Target& target);
/// Whether a contraction's term turns narrow weights, or sums of them, into float32.
bool decodes_in_registers(const tensor::Op& op);
/// Whether that decoding only widens float16, and takes no time from the multiplications.
bool widens_for_free(const tensor::Op& op, const target::Target& target);
/// What one iteration along K costs for each accumulator, where a multiply-add costs 1.
int64_t k_iteration_cost(const tensor::Op& op);
/// Whether that is more than 1. Such an iteration needs spare registers, and is not unrolled.
bool has_costly_k_iterations(const tensor::Op& op);

/// While a panel serves `tiles` tiles, of which this is number `tile`, prefetches the panel that
/// lies `distance` elements further on, at an even pace.
void prefetch_panel(Schedule& schedule, const TileLoops& loops, const sym::Expr& tile,
                    const sym::Expr& tiles, const sym::Expr& distance);

/// The same for panels of narrow weights, and for their scales. A lone tile prefetches a fixed
/// distance ahead of what it is reading.
void prefetch_narrow_panels(Schedule& schedule, const TileLoops& loops, const sym::Expr& tile,
                            const sym::Expr& tiles, const target::Machine& machine);

struct EpilogueLoops {
  Loop panel;
  Loop tile;
};
/// Splits the loops of the epilogue of `stage` into the same tiles, and makes them its innermost.
EpilogueLoops tile_epilogue(Schedule& schedule, tensor::Value stage, Loop rows, Loop columns,
                            const target::Target& target);

}  // namespace anyshape::schedule::cpu
