#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/devices/device.h"
#include "target/target.h"

namespace anyshape::runtime {

struct DeviceInfo {
  std::string name;  ///< As a caller selects it.
  std::string kind;
  std::string description;
  uint64_t memory_bytes = 0;
  std::vector<std::string> capabilities;  ///< The targets that it runs, then a GPU's features.
};

std::vector<DeviceInfo> list_devices();

/// The usual targets of the device called `name`, the best first: for a CPU, those that it runs
/// of what `cpu` stands for. A CUDA or HIP device has only its own. Throws `device_unavailable`.
std::vector<target::Target> targets_of_device(std::string_view name);

/// The first of those, unless the device has tile operations that another target uses.
target::Target best_target_of_device(std::string_view name);

/// For a message: the targets whose code `machine` takes, at once or after finalising.
std::string what_runs_on(const target::Target& machine);

/// `threads` concerns the CPU, and 0 takes as many as the process may use. Throws
/// `device_unavailable`.
std::shared_ptr<Device> open_device(std::string_view name, int threads = 0);

/// Replaces 0 by the default, and refuses what is out of range.
int thread_count(int wanted);

}  // namespace anyshape::runtime
