#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "runtime/devices.h"

namespace anyshape::runtime::vulkan {

struct Settings;

/// The usable devices. There are none without a loader.
std::vector<DeviceInfo> list_devices();

/// "vulkan:`index`", or else the best, set up by ANYSHAPE_VULKAN_CHECK and ANYSHAPE_VULKAN_STAGING.
/// Callers share a device for as long as one holds it, unless it is lost.
std::shared_ptr<Device> open_device(std::optional<int> index);

/// A device of the caller's own.
std::shared_ptr<Device> open_device(std::optional<int> index, const Settings& settings);

}  // namespace anyshape::runtime::vulkan
