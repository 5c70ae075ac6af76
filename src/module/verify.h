#pragma once

#include "module/plan.h"
#include "module/program.h"

namespace anyshape::module {

/// Throws an internal error unless every index is in range, every symbol is bound by an input, and
/// every arena buffer is used only during its lifetime.
void verify(const Plan& plan);

/// Verifies both Plans, and that they agree with the kernels, the weights and each other.
void verify(const Program& program);

}  // namespace anyshape::module
