#pragma once

#include "lower/arguments.h"
#include "schedule/schedule.h"

namespace anyshape::lower {

/// A kernel, and how to launch it, in the model's symbols.
struct Lowered {
  kernel::Kernel kernel;
  Arguments arguments;
  sym::Expr tasks;
  sym::Expr scratch_bytes;
  sym::Expr iterations;
};

/// Extracts the arguments of `kernel`. One with threads gets its collectives and barriers.
/// Unrolled loops and maths functions stay, so that equal kernels are found before the work of
/// expanding them.
Lowered finish(kernel::Kernel kernel, const std::vector<schedule::Parameter>& parameters = {});

}  // namespace anyshape::lower
