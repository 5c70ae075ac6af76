#pragma once

#include <vector>

#include "kernel/kernel.h"
#include "module/program.h"

namespace anyshape::native {

struct Image {
  std::vector<module::KernelEntry> kernels;
  /// An ELF shared object that imports nothing. Empty if there are no kernels.
  Bytes bytes;
};

/// Their names, and where each finds its arguments.
std::vector<module::KernelEntry> entries_of(const std::vector<kernel::Kernel>& kernels);

/// Compiles `kernels`, which have distinct names, in parallel, and links them.
Image compile_kernels(std::vector<kernel::Kernel> kernels, const target::Target& target);

}  // namespace anyshape::native
