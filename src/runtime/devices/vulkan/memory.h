#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "runtime/devices/device.h"
#include "runtime/devices/vulkan/context.h"

namespace anyshape::runtime::vulkan {

/// A position in a Block, as a device address, as an offset in a buffer, and as a host pointer.
struct Place {
  uint64_t address = 0;
  VkBuffer buffer = VK_NULL_HANDLE;
  uint64_t offset = 0;
  std::byte* mapped = nullptr;  ///< Null if the host cannot see it. It needs no flushing.
  uint64_t block = 0;           ///< A serial number, never reused as handles and addresses are.

  Place operator+(uint64_t bytes) const {
    return {address + bytes, buffer, offset + bytes, mapped == nullptr ? nullptr : mapped + bytes,
            block};
  }
};

enum class Placement {
  device,           ///< The device's fastest memory, mapped if the host shares it.
  device_unmapped,  ///< The same, never mapped.
  host,             ///< Always mapped.
};

/// One allocation of the driver's, with a buffer over all of it.
class Block {
 public:
  /// Throws `out_of_memory`.
  Block(Context& context, size_t bytes, Placement placement);

  const Place& start() const { return start_; }
  size_t size() const { return size_; }

 private:
  size_t size_;
  Owned<VkDeviceMemory> memory_;
  Owned<VkBuffer> buffer_;
  Place start_;
};

/// Carves device memory out of a few Blocks, since a driver may allow only 4,096. A Block is freed
/// once it is empty. Any number of threads may use it.
class Allocator : public std::enable_shared_from_this<Allocator> {
 public:
  Allocator(std::shared_ptr<Context> context, Placement placement)
      : context_(std::move(context)), placement_(placement) {}

  DeviceMemory allocate(size_t bytes);
  /// The bytes must lie in one Block.
  Place find(uint64_t address, size_t bytes);
  size_t block_count();

 private:
  struct Shared {
    Block block;
    std::map<uint64_t, size_t> gaps;  ///< The free list: sizes by address.
  };

  uint64_t take(size_t bytes);
  void give_back(uint64_t address, size_t bytes);

  std::shared_ptr<Context> context_;
  Placement placement_;
  std::mutex mutex_;
  std::map<uint64_t, Shared> blocks_;  ///< By address.
};

}  // namespace anyshape::runtime::vulkan
