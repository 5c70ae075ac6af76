#pragma once

#include "native/finalize/targets/hooks.h"
#include "native/finalize/value.h"

namespace anyshape::native::finalizer {

/// An instruction of target/async_copies.h. Throws an `invalid_model` error if its operands are
/// wrong, since no validator knows the set.
void emit_async_copy(TargetHooks& hooks, const Code& code, const Operation& operation);

}  // namespace anyshape::native::finalizer
