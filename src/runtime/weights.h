#pragma once

#include <span>
#include <vector>

#include "module/module.h"

namespace anyshape::runtime {

/// Runs the prepare Plan unless it has been run, and lets go of the weights that only it reads.
/// This machine must run the program's target, and `kernels` are those of its image.
void prepare(module::StoredProgram& stored, std::span<const module::CpuKernel> kernels,
             int threads);

/// Moves each of `blocks` that is no larger than `largest` into one block of this process's own,
/// aligned and on huge pages.
void gather(std::vector<Bytes>& blocks, size_t largest);

}  // namespace anyshape::runtime
