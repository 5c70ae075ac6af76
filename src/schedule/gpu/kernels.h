#pragma once

// The kernels that GPU families are made of.

#include "graph/analysis/contraction.h"
#include "schedule/stages.h"
#include "target/target.h"

namespace anyshape::schedule::gpu {

inline constexpr int64_t workgroup_threads = target::most_workgroup_threads;
/// The elements that a thread loads or stores at once.
inline constexpr int64_t vector_lanes = 4;

/// One elementwise stage. Neighbouring threads take neighbouring elements, four each.
Schedule schedule_map(tensor::Function group);
/// One elementwise stage that reads across its own rows, through tiles in workgroup memory.
std::optional<Schedule> schedule_transpose(tensor::Function group);

/// Any one stage, with a thread for each output.
Schedule schedule_plain(tensor::Function group);

// These take a reduction with its epilogue, as `find_epilogue` leaves them.

/// A thread takes all the steps of an output: pooling, depthwise convolution, short sums.
Schedule schedule_stencil(tensor::Function group, const graph::AxisRuns& runs);
/// A workgroup takes a run of outputs, with a few threads for each.
Schedule schedule_columns(tensor::Function group, const graph::AxisRuns& runs);

/// Any stages. A workgroup takes one of `rows`, and keeps in its memory what the row needs.
Schedule schedule_rows(tensor::Function group, RowAxes rows);
/// The bytes of workgroup memory, and the steps of its busiest thread, that one such row takes.
struct RowCost {
  sym::Expr bytes;
  sym::Expr steps;
};
RowCost cost_of_row(const tensor::Function& group, RowAxes rows);

/// A packed contraction with its epilogue, and its panels if the group computes them. A workgroup
/// takes a tile of the result, and each thread a part of that in registers.
Schedule schedule_contraction(tensor::Function group, int64_t tile_rows);
/// Whether that can also take the other stages of `group`: maps, which it inlines, and statistics
/// of the contraction's rows, as in the softmax before attention's second product.
bool has_row_prologue(tensor::Function group);

/// A contraction of stored panels with its epilogue. A workgroup takes `tile_rows`, up to 8, by a
/// few columns, and its threads share the steps, whose number `most_step_lanes` divides.
Schedule schedule_few_rows(tensor::Function group, int64_t tile_rows);

/// Folds the rows of `product` into one axis, and puts a stage for `part` of each factor just
/// before it. These compute the panels and maps that they read.
void stage_operands(tensor::Function& group, tensor::Value product,
                    const graph::Contraction& contraction,
                    const std::function<tensor::Scalar(const tensor::Scalar&)>& part);
/// Computes the statistics that the stage `rows` reads, before the first step of a workgroup's
/// tile.
void share_statistics(Schedule& schedule, tensor::Value rows, int row_axis, Loop workgroup);
/// Whether `value` reads memory one element after another along `axis`.
bool runs_along(const tensor::Function& group, const tensor::Scalar& value, int axis);

/// Gives each iteration of `outputs`, which may be none, `lanes` threads that share its steps.
void reduce_across_threads(Schedule& schedule, tensor::Value stage, std::vector<Loop> outputs,
                           int64_t lanes);

/// Gives each iteration of `loops`, the last fastest, a thread of its own. Returns the thread loop.
Loop bind_grid(Schedule& schedule, std::vector<Loop> loops);
/// Merges `loops` of the result, which may be none, into the loop over workgroups.
Loop bind_tiles(Schedule& schedule, const std::vector<Loop>& loops);

}  // namespace anyshape::schedule::gpu
