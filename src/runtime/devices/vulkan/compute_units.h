#pragma once

#include "runtime/devices/vulkan/adapter.h"

namespace anyshape::runtime::vulkan {

/// By a vendor's extension, since Vulkan itself does not say; else a guess from the device's kind.
int count_compute_units(const Instance& instance, const Adapter& adapter);

}  // namespace anyshape::runtime::vulkan
