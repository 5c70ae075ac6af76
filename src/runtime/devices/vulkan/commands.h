#pragma once

#include <algorithm>
#include <array>
#include <variant>
#include <vector>

#include "runtime/devices/vulkan/memory.h"

// What a queue records. The same list is encoded for the driver and read by the checker.
// Commands need not be listed in the order in which they were asked for, which `sequence` keeps.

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
  int64_t sequence = 0;          ///< The same for the parts of one launch.
};

struct Copy {
  Place to;
  Place from;
  size_t bytes = 0;
  int64_t sequence = 0;
};

/// Over all memory.
struct Barrier {
  VkPipelineStageFlags from_stages = 0;
  VkAccessFlags from_access = 0;
  VkPipelineStageFlags to_stages = 0;
  VkAccessFlags to_access = 0;

  bool operator==(const Barrier&) const = default;
};

inline constexpr Barrier between_commands{
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT,
    VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT,
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT,
    VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_READ_BIT |
        VK_ACCESS_TRANSFER_WRITE_BIT};

inline bool conflict(const Access& a, const Access& b) {
  return (a.is_written || b.is_written) && std::max(a.begin, b.begin) < std::min(a.end, b.end);
}

// The next two are actions of the host. They happen before every command that has not been
// submitted.

/// The host reads or writes mapped memory.
struct HostAccess {
  Access access;
  int64_t sequence = 0;
};

/// The host has waited for all earlier commands.
struct Wait {};

using Command = std::variant<Dispatch, Copy, Barrier, HostAccess, Wait>;

}  // namespace anyshape::runtime::vulkan
