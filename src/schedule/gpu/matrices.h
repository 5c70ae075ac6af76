#pragma once

#include <optional>

#include "schedule/schedule.h"

namespace anyshape::schedule::gpu {

/// As `schedule_contraction`, on cooperative matrices. Nothing unless both operands are float16,
/// and the result has enough rows and columns.
std::optional<Schedule> schedule_matrices(tensor::Function group, const target::MatrixShape& shape);

}  // namespace anyshape::schedule::gpu
