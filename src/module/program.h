#pragma once

#include <string>
#include <vector>

#include "base/bytes.h"
#include "module/arguments.h"
#include "module/plan.h"
#include "module/target.h"

namespace anyshape::module {

struct KernelEntry {
  std::string symbol;  ///< In the image's dynamic symbol table.
  ArgumentLayout arguments;
};

/// A model compiled for one target.
struct Program {
  Target target;
  /// Runs once and has no inputs. Its outputs are the `prepared` buffers of `run`.
  Plan prepare;
  Plan run;
  std::vector<KernelEntry> kernels;
  /// An ELF shared object that imports nothing and needs no relocation. Empty without kernels.
  Bytes image;
  std::vector<Bytes> weights;
};

}  // namespace anyshape::module
