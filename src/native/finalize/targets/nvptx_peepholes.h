#pragma once

#include "native/finalize/code.h"

namespace anyshape::native::finalizer {

/// Replaces patterns in the optimised `function` by the single instructions that sm_80 has for
/// them, and that neither LLVM 19 nor ptxas finds. A kernel that `has_estimates` need not keep the
/// sign of a maximum that is zero.
void use_sm80_instructions(const Code& code, Ir function, bool has_estimates);

}  // namespace anyshape::native::finalizer
