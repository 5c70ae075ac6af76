#pragma once

#include "native/finalize/code.h"

namespace anyshape::native::finalizer {

/// Replaces patterns in the optimised `function` by the single instructions that sm_80 has for
/// them, and that neither LLVM 19 nor ptxas finds.
void use_sm80_instructions(const Code& code, Ir function);

}  // namespace anyshape::native::finalizer
