#pragma once

// What the families of every device ask about a group, and do to its loops.

#include <map>
#include <optional>
#include <vector>

#include "graph/analysis/access.h"
#include "schedule/schedule.h"
#include "tensor/groups.h"

namespace anyshape::schedule {

/// How many threads a run has on a CPU, or compute units on a GPU.
sym::Expr threads();

std::vector<tensor::Value> stages_of(const tensor::Function& group);
/// The axes longer than 1, from the outermost in memory.
std::vector<int> stored_axes(const tensor::Op& op);
/// The product of the lengths of `axes`.
sym::Expr count_of(const tensor::Op& op, const std::vector<int>& axes);
/// The loop of `consumer`, which reads `stage` through a permutation or is it, over `axis` of
/// `stage`.
Loop consumer_loop(const Schedule& schedule, tensor::Value stage, int axis, tensor::Value consumer);
/// Gives the group's anchor (see `tensor::find_anchor`) and how its epilogue reads it. If it ends
/// the group, a copy of it is first added as the epilogue. Nothing if the group has no anchor.
std::optional<std::pair<tensor::Value, graph::AxisRuns>> find_epilogue(tensor::Function& group);
/// Makes `loops` the innermost, or the outermost, in this order.
void move_innermost(Schedule& schedule, const std::vector<Loop>& loops);
void move_outermost(Schedule& schedule, std::vector<Loop> loops);
std::vector<Loop> reduction_loops(const Schedule& schedule, tensor::Value stage);
std::vector<Loop> axis_loops(tensor::Value stage, const std::vector<int>& axes);

/// The innermost stored axes of `op` that are contiguous in every access, as if they were one.
std::vector<int> contiguous_run(const tensor::Function& group, const tensor::Op& op);

/// Whether a map's leading load is contiguous along another axis than its result, and both of those
/// are at least so long.
bool reads_across_rows(const tensor::Function& group, double least_side);

/// The stage that holds such a load, and the axes along which the map reads and writes memory.
struct Transpose {
  tensor::Value cache;
  int read;
  int written;
};
/// Adds that stage to a group that reads across rows.
Transpose stage_transpose(tensor::Function& group);

/// For each stage, its axes that stand for the rows of the result: one row of any stage needs only
/// that row of the others.
using RowAxes = std::map<tensor::Value, std::vector<int>>;
RowAxes shared_rows(const tensor::Function& group);

/// The result's loops, sorted by the contraction's axes that they count through.
struct ResultLoops {
  std::vector<Loop> outer;
  std::vector<Loop> rows;
  std::vector<Loop> columns;
};
ResultLoops sort_loops(const tensor::Op& op, tensor::Value result, const graph::AxisRuns& runs,
                       const std::vector<int>& row_axes);

}  // namespace anyshape::schedule
