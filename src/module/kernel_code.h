#pragma once

#include <span>
#include <vector>

#include "module/module.h"
#include "module/spirv_image.h"

// The code of run-time compilation. For one kernel it is a module file, whose graph has the
// kernel's name. For several it is an ELF file with such a module in each section
// ".anyshape.module.NAME".

namespace anyshape::module {

/// What write_module would write.
Bytes module_file(const Module& module);

Bytes write_kernel_code(std::span<const Module> kernels);

/// Only one of the members is not empty.
struct KernelCode {
  std::vector<Bytes> modules;
  /// The symbol is empty for bare SPIR-V. The words are in this machine's byte order.
  std::vector<Shader> shaders;
};

/// Also takes bare SPIR-V, and the image of module/spirv_image.h. Anything else is an
/// `invalid_model` error.
KernelCode read_kernel_code(const Bytes& code);

}  // namespace anyshape::module
