#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "kernel/kernel.h"
#include "module/program.h"

namespace anyshape::spirv {

/// The buffer arguments of a kernel whose addresses are multiples of `module::gpu_alignment`.
using Aligned = std::set<int>;
/// For each of `kernels`, the arguments that are aligned in every dispatch of `program`.
std::vector<Aligned> find_aligned(const module::Program& program,
                                  const std::vector<kernel::Kernel>& kernels);

/// A SPIR-V module for Vulkan 1.2 that runs `kernel`, which has threads, barriers in place and no
/// `reduce` left, with the arguments of module/arguments.h. Expands maths functions, narrow types
/// and unrolled loops itself, and corrects division. Indices and guards are 32-bit unless they hold
/// an i64 scalar or a constant that needs more. `converts_float16` says that the target has
/// `float16_conversion_feature`.
std::vector<uint32_t> emit(kernel::Kernel kernel, const Aligned& aligned = {},
                           bool converts_float16 = false);

struct Image {
  std::vector<module::KernelEntry> kernels;
  Bytes bytes;  ///< See module/spirv_image.h.
};

/// Emits and validates `kernels`, which have distinct names.
Image compile_kernels(std::vector<kernel::Kernel> kernels, std::vector<Aligned> aligned = {},
                      bool converts_float16 = false);

}  // namespace anyshape::spirv
