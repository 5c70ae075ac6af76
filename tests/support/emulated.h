#pragma once

#include "support/trace.h"

namespace anyshape::testing {

/// Whether the build found qemu-aarch64, and the tools to make its driver.
bool can_emulate_aarch64();
/// Whether code for a CPU target runs here, natively or emulated.
bool can_run(const target::Target& target);

/// Makes the calls of an AArch64 program under qemu-aarch64.
void play_emulated(const module::Program& program, Trace& trace);

}  // namespace anyshape::testing
