#pragma once

#include "native/finalize/binary.h"
#include "native/finalize/finalize.h"
#include "native/finalize/targets/hooks.h"

namespace anyshape::native::finalizer {

/// Begins a thread with `hooks` and emits the kernel's entry point into it, with every call
/// inlined. What is left is to `finish`.
void translate(const Binary& binary, const PortableKernel& kernel, Code& code, TargetHooks& hooks);

}  // namespace anyshape::native::finalizer
