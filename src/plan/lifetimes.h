#pragma once

#include "module/plan.h"

namespace anyshape::plan {

/// Finishes a Plan whose steps neither allocate nor release. A buffer that one segment
/// alone uses stays in the arena, and gets its lifetime. Any other is pooled: it is allocated
/// before the first step that uses it, and released after the last. A Plan that is then one segment
/// becomes flat.
void assign_lifetimes(module::Plan& plan);

}  // namespace anyshape::plan
