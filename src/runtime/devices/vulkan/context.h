#pragma once

#include <atomic>
#include <mutex>

#include "runtime/devices/vulkan/adapter.h"

namespace anyshape::runtime::vulkan {

/// A logical device and its one queue. Any number of threads may use it.
class Context {
 public:
  Context(Instance& instance, const Adapter& adapter);

  Instance& instance;
  const Api& api;
  const Adapter adapter;

  VkDevice device() const { return *device_; }

  /// As vulkan::check, and remembers a lost device.
  void check(VkResult result, std::string_view action);
  /// Throws if the device has been lost, or belongs to another process.
  void require_usable() const;
  bool is_lost() const { return is_lost_; }

  void submit(VkCommandBuffer commands, VkFence fence);

  /// An object from a pair of functions such as vkCreateFence and vkDestroyFence. It must not
  /// outlive this.
  template <typename Handle, typename Create, typename Info>
  Owned<Handle> make(Create create, void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*),
                     const Info& info, std::string_view action) {
    Handle made = VK_NULL_HANDLE;
    check(create(device(), &info, nullptr, &made), action);
    return {made, [this, destroy](Handle handle) {
              if (!instance.is_inherited()) destroy(device(), handle, nullptr);
            }};
  }

 private:
  Owned<VkDevice> device_;
  VkQueue queue_ = VK_NULL_HANDLE;
  std::mutex queue_mutex_;
  std::atomic<bool> is_lost_ = false;
};

}  // namespace anyshape::runtime::vulkan
