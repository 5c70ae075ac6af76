#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "runtime/devices/devices.h"
#include "runtime/devices/shader.h"

namespace anyshape::runtime::vulkan {

struct Settings;

/// The usable devices. There are none without a loader.
std::vector<DeviceInfo> list_devices();

/// "vulkan:`index`", or else the best, set up by ANYSHAPE_VULKAN_CHECK and ANYSHAPE_VULKAN_STAGING.
/// Callers share a device for as long as one holds it, unless it is lost.
std::shared_ptr<Device> open_device(std::optional<int> index);

/// Of the device that this would open: the target for its matrices, or else `spirv`.
target::Target best_target(std::optional<int> index);

/// A device of the caller's own.
std::shared_ptr<Device> open_device(std::optional<int> index, const Settings& settings);

/// `device` is one of these, and `interface` one that `words` have.
std::unique_ptr<LoadedShader> load_shader(Device& device, std::span<const uint32_t> words,
                                          const ShaderInterface& interface);

}  // namespace anyshape::runtime::vulkan
