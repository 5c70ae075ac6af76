#pragma once

#include "native/finalize/targets/hooks.h"
#include "native/finalize/value.h"

namespace anyshape::native::finalizer {

/// The value of an input variable, and no parts if it is not one of a compute shader's.
Parts emit_built_in(const Code& code, spv::BuiltIn name, const Interface& interface,
                    const Thread& thread, int lanes);

/// The i64 `mask` of lanes as SPIR-V's vector of four words.
Parts emit_mask_words(const Code& code, Ir mask);

}  // namespace anyshape::native::finalizer
