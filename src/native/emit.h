#pragma once

#include "kernel/kernel.h"
#include "module/arguments.h"
#include "native/builder.h"
#include "target/target.h"

namespace anyshape::native {

/// Adds `kernel` to the builder's module as a `module::CpuKernel`, and gives that function. Its
/// loops must have been unrolled and its maths functions expanded.
Ir emit_kernel(Builder& builder, const kernel::Kernel& kernel, const module::ArgumentLayout& layout,
               const target::Target& target);

}  // namespace anyshape::native
