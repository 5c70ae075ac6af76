#pragma once

#include <optional>

#include "native/finalize/targets/hooks.h"
#include "native/finalize/value.h"

namespace anyshape::native::finalizer {

/// An OpGroupNonUniform instruction, made of the target's ballots and shuffles in the same way on
/// every target. Gives nothing if it is not supported.
std::optional<Parts> emit_subgroup_operation(const Code& code, TargetHooks& hooks,
                                             const Thread& thread, const Operation& operation);

}  // namespace anyshape::native::finalizer
