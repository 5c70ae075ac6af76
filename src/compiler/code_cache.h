#pragma once

#include <string>
#include <vector>

#include "kernel/kernel.h"
#include "module/program.h"

namespace anyshape::compiler {

/// Native code in the disk cache, by its kernels. Those of models that differ only in their weights
/// are the same, so only the first of such models goes through LLVM.
struct CodeCache {
  std::string folder;    ///< Empty if nothing is to be read or stored.
  std::string compiler;  ///< A Builder's identity.

  /// Gives `program`, which is for a CPU, the code of `kernels`.
  void add_code(module::Program& program, std::vector<kernel::Kernel> kernels) const;
};

}  // namespace anyshape::compiler
