#pragma once

// What the CPU families share: the inner loops of each kind of stage, and the making of tasks.

#include <vector>

#include "graph/analysis/access.h"
#include "schedule/stages.h"
#include "target/target.h"

namespace anyshape::schedule::cpu {

/// Splits `loop` into vectors, which become the innermost loop. Gives the loop over them.
Loop vectorize(Schedule& schedule, Loop loop, int64_t lanes);
/// The lanes for an elementwise stage: two registers, whose chains of operations then overlap.
int64_t map_lanes(const tensor::Op& op, const target::Target& target);

/// Makes two loops of a mere copy unrolled squares, `bytes` wide. It reads along `down` and writes
/// along `across`.
void transpose_in_registers(Schedule& schedule, Loop down, Loop across, int64_t bytes);
/// Partial results in each lane, in enough registers to hide the latency of the reducer.
void reduce_along_row(Schedule& schedule, tensor::Value stage, int axis,
                      const target::Target& target);

/// The inner loops of any stage. Along `row_axes` its region is short, so no vector runs along
/// them.
void schedule_stage(Schedule& schedule, tensor::Value stage, const target::Target& target,
                    const std::vector<int>& row_axes = {});

/// The value that `Schedule::parameter` gives its symbol.
sym::Expr clamped(const sym::Expr& value, int64_t most);
/// The length of pieces of `extent` that are even, and at most `most` long.
sym::Expr even_pieces(const sym::Expr& extent, const sym::Expr& most);

/// An outer loop of the result, with its number of iterations.
struct Counted {
  Loop loop;
  sym::Expr iterations;
};
/// The inner loops of a stencil, and of `consumer`, its epilogue or itself: a few neighbouring
/// outputs by one vector. Gives the consumer's loop over vectors, at which the stencil is computed.
Counted tile_stencil(Schedule& schedule, tensor::Value stage, tensor::Value consumer,
                     const target::Target& target);

/// Shares `loops` between tasks. Each takes enough iterations of the last to be worth its cost, if
/// an iteration is `work` elements. Gives the loop over those iterations.
Loop bind_outer_loops(Schedule& schedule, std::vector<Counted> loops, const sym::Expr& work);

}  // namespace anyshape::schedule::cpu
