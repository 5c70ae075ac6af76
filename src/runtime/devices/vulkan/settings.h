#pragma once

#include <functional>
#include <vector>

#include "runtime/devices/vulkan/commands.h"

namespace anyshape::runtime::vulkan {

struct Settings {
  /// Runs the validation layer and the command checker. A report of either fails the run.
  bool check = false;
  /// Transfers go through a staging buffer even where the host can see the device's memory.
  bool staging = false;
  /// Optional. Is given each list of commands before the checker and the driver are.
  std::function<void(std::vector<Command>&)> intercept;
};

}  // namespace anyshape::runtime::vulkan
