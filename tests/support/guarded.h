#pragma once

#include "support/trace.h"

namespace anyshape::testing {

/// Which end of each block touches a page that cannot be accessed. A canary lies at the other.
enum class GuardedEnd { first, last };

/// Makes the calls on this processor, the last task first and each with poisoned scratch. Throws an
/// `internal` error that names the call if it strays from its blocks or reports a bad index.
void play_guarded(const module::Program& program, Trace& trace, GuardedEnd end);

}  // namespace anyshape::testing
