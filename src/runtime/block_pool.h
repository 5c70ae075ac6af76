#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime/device.h"

namespace anyshape::runtime {

/// What a run needs at the moment, against its memory limit.
class Budget {
 public:
  /// 0 is no limit.
  explicit Budget(uint64_t limit) : limit_(limit == 0 ? UINT64_MAX : limit) {}

  /// Throws an `out_of_memory` error if the limit is then passed.
  void charge(uint64_t bytes);
  void refund(uint64_t bytes) { used_ -= bytes; }
  uint64_t left() const { return limit_ - used_; }

 private:
  uint64_t limit_;
  uint64_t used_ = 0;
};

/// The memory of one run at a time whose size is known only when it is needed. A queue's commands
/// take effect in order, so a block may be given back, and taken again, while they still use it.
class BlockPool {
 public:
  explicit BlockPool(Device& device) : device_(device) {}

  /// The smallest idle block of `least` to `most` bytes, or else one with no owner.
  DeviceMemory reuse(size_t least, size_t most);
  /// A new block, with up to `spare_bytes` of room to grow. Idle blocks are freed while they hold
  /// more than what is then left of that, or than twice the most that was ever in use; so no
  /// command may be unfinished.
  DeviceMemory allocate(size_t bytes, uint64_t spare_bytes);
  void give_back(DeviceMemory block);

 private:
  void count_as_taken(const DeviceMemory& block);

  Device& device_;
  std::vector<DeviceMemory> idle_;  // The oldest first.
  size_t idle_bytes_ = 0;
  size_t taken_bytes_ = 0;
  size_t most_taken_bytes_ = 0;
};

}  // namespace anyshape::runtime
