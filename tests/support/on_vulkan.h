#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/bytes.h"
#include "kernel/kernel.h"
#include "runtime/devices/device.h"

namespace anyshape::testing {

/// The device for a `spirv` program: the best Vulkan one, under its checkers. With
/// ANYSHAPE_FORCE_SPIRV it is the CPU instead, and `program` is finalised for that.
std::shared_ptr<runtime::Device> device_for(module::Program& program);

struct KernelCall {
  kernel::Kernel kernel;  ///< As spirv::emit takes it.
  std::vector<Array> arguments;
  std::vector<int64_t> scalars;
};

/// Queues `calls` together on that device, and gives the arguments
/// of each as it leaves them. A bad index is blamed on "site N".
std::vector<std::vector<Array>> run_together_on_vulkan(std::span<const KernelCall> calls);
std::vector<Array> run_on_vulkan(const KernelCall& call);

}  // namespace anyshape::testing
