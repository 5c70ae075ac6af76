#pragma once

#include "runtime/rtc/compiler.h"

namespace anyshape::compiler {

/// Compiles the kernel language. A kernel without a schedule for a target goes through the whole
/// pipeline. One with a schedule skips every pass before the Plan, so it runs as it is written.
const runtime::rtc::Compiler& kernel_compiler();

}  // namespace anyshape::compiler
