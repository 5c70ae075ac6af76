#pragma once

#include "module/plan.h"

namespace anyshape::plan {

/// Liveness analysis: finishes a Plan whose steps do not yet allocate or release. A buffer that
/// only one segment uses stays in the arena, and gets its live range. Any other is pooled: it is
/// allocated before the first step that uses it, and released after the last. A Plan that is then a
/// single segment needs no steps, and loses them.
void assign_lifetimes(module::Plan& plan);

}  // namespace anyshape::plan
