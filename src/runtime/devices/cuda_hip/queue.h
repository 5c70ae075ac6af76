#pragma once

#include <memory>
#include <span>

#include "runtime/devices/cuda_hip/context.h"
#include "runtime/devices/workgroups.h"

namespace anyshape::runtime::cuda_hip {

struct Function {
  WorkgroupKernel kernel;
  Handle handle = nullptr;
};

/// A stream of its own, in which commands run in order. It must not outlive its arguments.
std::unique_ptr<Queue> make_queue(Context& context, std::span<const Function> functions);

}  // namespace anyshape::runtime::cuda_hip
