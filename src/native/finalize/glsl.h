#pragma once

#include <optional>

#include "native/finalize/value.h"

namespace anyshape::native::finalizer {

/// A function of GLSL.std.450 whose floats are f32 or f64. Gives nothing if it is not supported.
std::optional<Parts> emit_glsl_function(const Code& code, const Operation& operation);

}  // namespace anyshape::native::finalizer
