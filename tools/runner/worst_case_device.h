#pragma once

#include <memory>
#include <vector>

#include "kernel/kernel.h"
#include "runtime/devices/device.h"

namespace anyshape::testing {

/// A device that runs `kernels` in the checking interpreter, with the worst accuracy that Vulkan
/// allows, in place of the code of the program that it loads. It is for one thread.
std::shared_ptr<runtime::Device> worst_case_device(std::vector<kernel::Kernel> kernels);

}  // namespace anyshape::testing
