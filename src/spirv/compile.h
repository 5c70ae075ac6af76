#pragma once

#include <cstdint>
#include <vector>

#include "kernel/kernel.h"
#include "module/program.h"

namespace anyshape::spirv {

/// A SPIR-V module for Vulkan 1.2 that runs `kernel`, which has threads, barriers in place and no
/// `reduce` left, with the arguments of module/arguments.h. Expands maths functions, narrow types
/// and unrolled loops itself. Indices and guards are 32-bit unless they hold an i64 scalar or a
/// constant that needs more.
std::vector<uint32_t> emit(kernel::Kernel kernel);

struct Image {
  std::vector<module::KernelEntry> kernels;
  Bytes bytes;  ///< See module/spirv_image.h.
};

/// Emits and validates `kernels`, which have distinct names.
Image compile_kernels(std::vector<kernel::Kernel> kernels);

}  // namespace anyshape::spirv
