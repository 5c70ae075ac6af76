#pragma once

#include <string>
#include <vector>

#include "module/plan.h"
#include "tensor/function.h"

namespace anyshape::bufferize {

struct Bufferized {
  /// A weight's index is into `weights`. Lifetimes count the function's kernels in order.
  std::vector<module::Buffer> buffers;
  std::vector<Bytes> weights;
  /// Where the first element of each value lies; buffer −1 for one that exists only in a kernel.
  std::vector<module::Address> addresses;
};

/// Gives each value of a fused function its memory, in one pass of analysis that rewrites nothing.
/// Views and aliases share their operand's buffer and keep it alive, the parts of a concat are
/// slices of its buffer, and an output is computed straight into the caller's. Inputs and weights
/// are never written.
Bufferized bufferize(const tensor::Function& function, MemorySpace space = MemorySpace::host);

/// A line for each buffer, with the values that lie in it.
std::string to_string(const Bufferized& bufferized);

}  // namespace anyshape::bufferize
