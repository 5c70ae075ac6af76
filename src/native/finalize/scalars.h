#pragma once

#include "native/finalize/value.h"

namespace anyshape::native::finalizer {

/// One part of an instruction that works part by part. Null if `op` is not one that is taken.
Ir emit_scalar(const Code& code, spv::Op op, DType result, const Parts& operands);

}  // namespace anyshape::native::finalizer
