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

/// Compiles `kernels`, which have distinct names, in parallel, and links them.
Image compile_kernels(std::vector<kernel::Kernel> kernels, const target::Target& target);

}  // namespace anyshape::native
