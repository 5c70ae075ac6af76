#pragma once

#include "native/finalize/binary.h"
#include "native/finalize/finalize.h"
#include "native/finalize/machines/machine.h"

namespace anyshape::native::finalizer {

/// Begins a thread on `machine` and emits the kernel's entry point into it, with every call
/// inlined. What is left is to `finish`.
void translate(const Binary& binary, const PortableKernel& kernel, Code& code, Machine& machine);

}  // namespace anyshape::native::finalizer
