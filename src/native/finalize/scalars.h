#pragma once

#include "native/finalize/value.h"

namespace anyshape::native::finalizer {

/// One component of a componentwise instruction. Null if `op` is not supported.
Ir emit_scalar(const Code& code, spv::Op op, DType result, const Parts& operands);

}  // namespace anyshape::native::finalizer
