#pragma once

#include "kernel/kernel.h"
#include "spirv/values.h"

namespace anyshape::spirv {

void emit_store(const Context& context, const kernel::Statement& store);
/// Arithmetic goes lane by lane. Arguments are read and written as vectors where the stride is 1
/// and no guard depends on the lane.
void emit_vector_loop(const Context& context, const kernel::Statement& loop);

}  // namespace anyshape::spirv
