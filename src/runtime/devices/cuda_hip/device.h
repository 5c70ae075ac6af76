#pragma once

#include <memory>
#include <vector>

#include "runtime/devices/cuda_hip/driver.h"
#include "runtime/devices/devices.h"

// The `cuda` and `hip` devices.

namespace anyshape::runtime::cuda_hip {

/// Those that have a target. Empty without a driver.
std::vector<DeviceInfo> list_devices(Vendor vendor);

// These throw `device_unavailable`.
target::Target target_of(Vendor vendor, int index);
/// All who have a GPU open share one Device.
std::shared_ptr<Device> open_device(Vendor vendor, int index);

}  // namespace anyshape::runtime::cuda_hip
