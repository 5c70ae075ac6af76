#pragma once

#include <memory>

#include "runtime/devices/shader.h"
#include "runtime/devices/vulkan/memory.h"

namespace anyshape::runtime::vulkan {

/// Its buffers are bound through descriptor sets. Throws an `unsupported` error if it passes a
/// limit of the device, or needs a feature that the device lacks.
std::unique_ptr<LoadedShader> make_bound_shader(std::shared_ptr<Context> context,
                                                std::shared_ptr<Allocator> allocator,
                                                std::span<const uint32_t> words,
                                                const ShaderInterface& interface);

}  // namespace anyshape::runtime::vulkan
