#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime/devices/device.h"
#include "runtime/memory/memory_limit.h"

namespace anyshape::runtime {

/// A stream-ordered pool for the buffers of one run at a time whose sizes are known only during the
/// run. A queue's commands take effect in order, so a block may be given back, and taken again,
/// while queued commands still use it.
class BlockPool {
 public:
  explicit BlockPool(Device& device) : device_(device) {}

  /// The smallest idle block of `least` to `most` bytes, or else one with no owner.
  DeviceMemory reuse(size_t least, size_t most);
  /// A new block, with as much spare capacity as `budget` allows. Idle blocks are freed while they
  /// hold more than the budget then has left, or more than twice the peak use. So no command may be
  /// unfinished.
  DeviceMemory allocate(size_t bytes, Budget& budget);
  void give_back(DeviceMemory block);

  size_t held_bytes() const { return idle_bytes_ + taken_bytes_; }

 private:
  void count_as_taken(const DeviceMemory& block);

  Device& device_;
  std::vector<DeviceMemory> idle_;  // The oldest first.
  size_t idle_bytes_ = 0;
  size_t taken_bytes_ = 0;
  size_t most_taken_bytes_ = 0;
};

}  // namespace anyshape::runtime
