#pragma once

#include <array>
#include <variant>
#include <vector>

#include "runtime/vulkan/memory.h"

// What a queue records. The same list is encoded for the driver and read by the checker.

namespace anyshape::runtime::vulkan {

/// Some or all of the tasks of one launch.
struct Dispatch {
  VkPipeline pipeline = VK_NULL_HANDLE;
  module::LaunchHeader header;
  /// The argument block, or its address if `spilled_bytes` is not 0.
  std::array<std::byte, module::most_push_constant_bytes - sizeof header> arguments{};
  size_t spilled_bytes = 0;
  size_t number = 0;             ///< Launch::dispatch.
  std::vector<Access> accesses;  ///< Launch::accesses, if commands are being checked.
};

struct Copy {
  Place to;
  Place from;
  size_t bytes = 0;
};

/// Over all memory.
struct Barrier {
  VkPipelineStageFlags from_stages = 0;
  VkAccessFlags from_access = 0;
  VkPipelineStageFlags to_stages = 0;
  VkAccessFlags to_access = 0;
};

// These two are the host's own doing, in the order of the commands around them.

/// It reads or writes mapped memory.
struct HostAccess {
  Access access;
};

/// It has waited for all earlier commands.
struct Wait {};

using Command = std::variant<Dispatch, Copy, Barrier, HostAccess, Wait>;

}  // namespace anyshape::runtime::vulkan
