#pragma once

#include <string>
#include <vector>

#include "base/bytes.h"
#include "module/arguments.h"
#include "module/plan.h"
#include "target/target.h"

namespace anyshape::module {

struct KernelEntry {
  std::string symbol;  ///< In the image's dynamic symbol table.
  ArgumentLayout arguments;
};

/// A model compiled for one target.
struct Program {
  target::Target target;
  /// Runs once and has no inputs. Its outputs are the `prepared` buffers of `run`.
  Plan prepare;
  Plan run;
  std::vector<KernelEntry> kernels;
  /// For a CPU, an ELF shared object that imports nothing and needs no relocation; for `spirv`, see
  /// module/spirv_image.h. Empty without kernels.
  Bytes image;
  std::vector<Bytes> weights;
};

}  // namespace anyshape::module
