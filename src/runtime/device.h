#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "module/target.h"

namespace anyshape::runtime {

struct Device {
  std::string name;  ///< As a caller selects it.
  std::string kind;
  std::string description;
  uint64_t memory_bytes = 0;
  std::vector<std::string> capabilities;  ///< For a CPU, the targets that it runs.
};

std::vector<Device> list_devices();

/// The targets of the device called `name`, the best first. Throws `device_unavailable`.
std::vector<module::Target> targets_of_device(std::string_view name);

}  // namespace anyshape::runtime
