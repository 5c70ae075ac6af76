#pragma once

#include <vector>

#include "kernel/kernel.h"
#include "schedule/schedule.h"

namespace anyshape::lower {

/// The symbols that `kernel` uses and no loop, let or load of it defines, in order of appearance.
std::vector<sym::Expr> free_symbols(const kernel::Kernel& kernel);

/// What the host supplies to a kernel, in the model's symbols.
struct Arguments {
  std::vector<sym::Expr> scalars;
  /// For each `checked_index` site of the kernel, the function's.
  std::vector<int> index_sites;
};

/// Replaces whatever depends on sizes alone by scalars named by position, and numbers index sites
/// from 0. Kernels that differ only in where their sizes come from then have the same text.
///
/// In a kernel with threads a scalar has at most 32 bits, which the runtime checks, unless it is
/// data that needs more. Throws an `unsupported` error if such a kernel's private memory depends on
/// sizes.
Arguments extract_arguments(kernel::Kernel& kernel,
                            const std::vector<schedule::Parameter>& parameters);

}  // namespace anyshape::lower
