#pragma once

// Small versions of typical GPU schedules.

#include <functional>

#include "schedule/schedule.h"
#include "support/checked.h"

namespace anyshape::testing {

/// A program of one dispatch for the one group of the fused `function`.
compiler::PlannedProgram plan_on_gpu(
    const tensor::Function& function,
    const std::function<schedule::Schedule(const tensor::Function&)>& scheduler);

/// A product of matrices. Schedules it with both operands staged in workgroup memory, 4 steps at a
/// time.
tensor::Function product();
schedule::Schedule tiled_product(tensor::Function group);

/// Each element less the sum of its row, over the greatest of those differences.
/// Schedules it with a workgroup of 8 threads for each row, which keeps the differences in its
/// memory.
tensor::Function normalised_rows();
schedule::Schedule row_a_workgroup(const tensor::Function& group);

/// The sums of columns. Schedules it with 4 columns a workgroup, and 2 threads for each.
tensor::Function column_sums();
schedule::Schedule threads_down_columns(const tensor::Function& group);

}  // namespace anyshape::testing
