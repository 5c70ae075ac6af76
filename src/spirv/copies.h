#pragma once

#include "kernel/kernel.h"
#include "spirv/values.h"

namespace anyshape::spirv {

/// Emits a `copy`, a `commit` or a `wait`, by the instructions of target/async_copies.h. From an
/// argument that may not be aligned, a copy is plain loads and a store.
void emit_copy_statement(const Context& context, const kernel::Statement& statement);

}  // namespace anyshape::spirv
