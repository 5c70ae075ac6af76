#pragma once

#include "language/source.h"
#include "lower/recipe.h"

namespace anyshape::language {

struct ScheduledKernel {
  /// The kernel's function, with all of its computes fused into one group.
  tensor::Function fused;
  lower::Recipe recipe;  ///< Of that group.
};

/// Applies one of the schedules of `kernel`, and generates the loops. An illegal schedule
/// is a TextError at the last directive that dealt with the loop or the tensor at fault. With
/// `must_infer` there is no default memory space.
ScheduledKernel apply_schedule(std::string_view text, const KernelSource& kernel,
                               const Directives& directives, bool is_for_gpu,
                               bool must_infer = false);

}  // namespace anyshape::language
