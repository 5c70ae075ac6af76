#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/bytes.h"
#include "kernel/kernel.h"

namespace anyshape::testing {

struct KernelCall {
  kernel::Kernel kernel;  ///< As spirv::emit takes it.
  std::vector<Array> arguments;
  std::vector<int64_t> scalars;
};

/// Queues `calls` together on the best Vulkan device, under its checkers, and gives the arguments
/// of each as it leaves them. A bad index is blamed on "site N".
std::vector<std::vector<Array>> run_together_on_vulkan(std::span<const KernelCall> calls);
std::vector<Array> run_on_vulkan(const KernelCall& call);

}  // namespace anyshape::testing
