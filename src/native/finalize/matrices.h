#pragma once

#include <optional>

#include "native/finalize/targets/hooks.h"
#include "native/finalize/value.h"

namespace anyshape::native::finalizer {

/// Whether the result or an operand of `operation` is a cooperative matrix.
bool has_cooperative_matrices(const Operation& operation);

/// Such an operation, in the form of extensions.h: a load or store has its layout as one more
/// operand. Returns nothing if it is not supported.
std::optional<Parts> emit_matrix_operation(const Code& code, const TargetHooks& hooks,
                                           const Thread& thread, const Operation& operation);

}  // namespace anyshape::native::finalizer
