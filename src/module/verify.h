#pragma once

#include "module/plan.h"
#include "module/program.h"

namespace anyshape::module {

/// Throws an internal error unless every index is in range, every step has its parts, every
/// symbol is bound where it is used, and every buffer has its memory where it is used.
void verify(const Plan& plan);

/// Verifies both Plans, and that they agree with the kernels, the weights and each other.
void verify(const Program& program);

}  // namespace anyshape::module
