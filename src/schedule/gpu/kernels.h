#pragma once

// The kernels that GPU families are made of.

#include "graph/analysis/contraction.h"
#include "schedule/gpu/families.h"
#include "schedule/stages.h"
#include "target/target.h"

namespace anyshape::schedule::gpu {

inline constexpr int64_t workgroup_threads = target::most_workgroup_threads;
/// The elements that a thread loads or stores at once.
inline constexpr int64_t vector_lanes = 4;

/// Any one stage, with a thread for each output.
Schedule schedule_plain(tensor::Function group);

/// A reduction with its epilogue, as one kernel. `along_rows` says that memory runs along the
/// reduction, and not along its outputs.
Scheduled schedule_reduction(tensor::Function group, bool along_rows, const target::Target& target);

/// The `rows` configuration for any stages, whose condition is that a row fits a workgroup.
Configuration row_kernel_for(const tensor::Function& group, const target::Machine& machine);

/// A packed contraction with its epilogue, and its panels if the group computes them. A workgroup
/// takes a tile of the result, and each thread a part of that in registers.
Schedule schedule_contraction(tensor::Function group, int64_t tile_rows, int64_t pipeline_depth,
                              const target::Target& target);
/// Whether that can also take the other stages of `group`: maps, which it inlines, and statistics
/// of the contraction's rows, as in the softmax before attention's second product.
bool has_row_prologue(tensor::Function group);

/// A contraction of stored panels with its epilogue. A workgroup takes `tile_rows`, up to 8, by a
/// few columns, and its threads share K, which `tuning::gpu_few_rows_k_threads` divides.
Schedule schedule_few_rows(tensor::Function group, int64_t tile_rows, const target::Target& target);

/// Folds the rows of `product` into one axis, and puts a stage for `part` of each factor just
/// before it: the `lhs_tile` and the `rhs_tile`. These compute the panels and maps that they read.
void stage_operands(tensor::Function& group, tensor::Value product,
                    const graph::Contraction& contraction,
                    const std::function<tensor::Scalar(const tensor::Scalar&)>& part);
/// Computes the statistics that the stage `rows` reads, before a workgroup's K loop.
void share_statistics(Schedule& schedule, tensor::Value rows, int row_axis, Loop workgroup);
/// Whether `value` reads memory one element after another along `axis`.
bool runs_along(const tensor::Function& group, const tensor::Scalar& value, int axis);

/// Gives each iteration of `outputs`, which may be none, `lanes` threads that share its reduction.
void reduce_across_threads(Schedule& schedule, tensor::Value stage, std::vector<Loop> outputs,
                           int64_t lanes);

/// Gives each iteration of `loops`, the last fastest, a thread of its own. Returns the thread loop.
Loop bind_grid(Schedule& schedule, std::vector<Loop> loops);
/// Merges `loops` of the result, which may be none, into the loop over workgroups.
Loop bind_tiles(Schedule& schedule, const std::vector<Loop>& loops);

}  // namespace anyshape::schedule::gpu
