#pragma once

#include <span>
#include <vector>

#include "runtime/devices/vulkan/commands.h"

namespace anyshape::runtime::vulkan {

/// A synchronisation validator for one queue's commands. Between two overlapping accesses of which
/// one writes, it requires the barrier that Vulkan does. The validation layer cannot check this,
/// since it does not see memory reached by address. It also requires that the two are in program
/// order. It shares no code with the Batcher that it checks.
class CommandChecker {
 public:
  /// Continues from the commands read so far. Throws an internal error that names the two accesses.
  void read(std::span<const Command> commands);

 private:
  struct Use {
    Access access;
    VkPipelineStageFlags stage = 0;
    size_t dispatch = 0;                  ///< Its number, at the compute stage.
    int64_t sequence = 0;                 ///< Its command's.
    VkPipelineStageFlags precedes = 0;    ///< The stages whose later work waits for it.
    VkPipelineStageFlags visible_to = 0;  ///< Those that also see what it wrote.
  };

  void take(const Dispatch& dispatch);
  void take(const Copy& copy);
  void take(const Barrier& barrier);
  void take(const HostAccess& host);
  void take(const Wait& wait);
  void add(const Use& use);

  std::vector<Use> uses_;
};

}  // namespace anyshape::runtime::vulkan
