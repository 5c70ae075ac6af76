#pragma once

#include <memory>

#include "runtime/devices/vulkan/pipelines.h"
#include "runtime/devices/vulkan/settings.h"

namespace anyshape::runtime::vulkan {

/// The arguments must outlive the queue.
std::unique_ptr<Queue> make_queue(Context& context, Allocator& allocator, Pipelines& pipelines,
                                  const Settings& settings);

}  // namespace anyshape::runtime::vulkan
