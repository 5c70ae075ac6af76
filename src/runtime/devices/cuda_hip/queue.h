#pragma once

#include <memory>
#include <span>

#include "runtime/devices/cuda_hip/launcher.h"
#include "runtime/devices/cuda_hip/memory_pool.h"

namespace anyshape::runtime::cuda_hip {

/// What all the queues of a GPU share.
struct OpenGpu {
  std::shared_ptr<Context> context;
  std::shared_ptr<MemoryPool> memory = std::make_shared<MemoryPool>(context);
  StreamPool streams{*context};
};

/// It has one of the GPU's streams to itself, and must not outlive its arguments.
std::unique_ptr<Queue> make_queue(OpenGpu& gpu, std::span<const Function> functions);

}  // namespace anyshape::runtime::cuda_hip
