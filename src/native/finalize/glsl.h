#pragma once

#include <optional>

#include "native/finalize/value.h"

namespace anyshape::native::finalizer {

/// A function of GLSL.std.450 whose floats are f32 or f64. Nothing if it is not one that is taken.
std::optional<Parts> emit_glsl_function(const Code& code, const Operation& operation);

}  // namespace anyshape::native::finalizer
