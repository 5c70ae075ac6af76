#pragma once

#include "native/finalize/value.h"

namespace anyshape::native::finalizer {

/// Throws an `invalid_model` error unless the operands and the result of a subgroup's instruction
/// have the types that SPIR-V asks for. The validator of SPIRV-Tools looks at few of them.
void check_subgroup_types(const Operation& operation);

}  // namespace anyshape::native::finalizer
