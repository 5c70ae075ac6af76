#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <functional>
#include <string_view>
#include <utility>
#include <vector>

// The Vulkan functions that are used. All are found at run time, so nothing links to the loader.
// clang-format off
#define ANYSHAPE_VULKAN_FUNCTIONS(X)                                                               \
  X(vkAllocateCommandBuffers) X(vkAllocateMemory) X(vkBeginCommandBuffer) X(vkBindBufferMemory)    \
  X(vkCmdBindPipeline) X(vkCmdCopyBuffer) X(vkCmdDispatch) X(vkCmdPipelineBarrier)                 \
  X(vkCmdPushConstants) X(vkCmdResetQueryPool) X(vkCmdWriteTimestamp) X(vkCreateBuffer)            \
  X(vkCreateCommandPool) X(vkCreateComputePipelines) X(vkCreateDevice) X(vkCreateFence)            \
  X(vkCreatePipelineCache) X(vkCreatePipelineLayout) X(vkCreateQueryPool) X(vkCreateShaderModule)  \
  X(vkDestroyBuffer) X(vkDestroyCommandPool) X(vkDestroyDevice) X(vkDestroyFence)                  \
  X(vkDestroyPipeline) X(vkDestroyPipelineCache) X(vkDestroyPipelineLayout) X(vkDestroyQueryPool)  \
  X(vkDestroyShaderModule) X(vkEndCommandBuffer) X(vkEnumeratePhysicalDevices) X(vkFreeMemory)     \
  X(vkGetBufferDeviceAddress) X(vkGetBufferMemoryRequirements) X(vkGetDeviceQueue)                 \
  X(vkGetPhysicalDeviceFeatures2) X(vkGetPhysicalDeviceMemoryProperties)                           \
  X(vkGetPhysicalDeviceProperties) X(vkGetPhysicalDeviceProperties2)                               \
  X(vkGetPhysicalDeviceQueueFamilyProperties) X(vkGetPipelineCacheData) X(vkGetQueryPoolResults)   \
  X(vkMapMemory) X(vkQueueSubmit) X(vkResetCommandPool) X(vkResetFences) X(vkWaitForFences)     \
  X(vkAllocateDescriptorSets) X(vkCmdBindDescriptorSets) X(vkCreateDescriptorPool)                 \
  X(vkCreateDescriptorSetLayout) X(vkDestroyDescriptorPool) X(vkDestroyDescriptorSetLayout)        \
  X(vkUpdateDescriptorSets)
// clang-format on

namespace anyshape::runtime::vulkan {

struct Api {
#define ANYSHAPE_DECLARE(name) PFN_##name name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  ANYSHAPE_VULKAN_FUNCTIONS(ANYSHAPE_DECLARE)
#undef ANYSHAPE_DECLARE
};

/// Throws the error that a failed `result` stands for. `action` completes "while …".
void check(VkResult result, std::string_view action);

/// The list from a function that is called once for the count and once for the items.
template <typename Item, typename Function, typename... Arguments>
std::vector<Item> enumerate(Function function, Arguments... arguments) {
  uint32_t count = 0;
  function(arguments..., &count, nullptr);
  std::vector<Item> items(count);
  if (count > 0) function(arguments..., &count, items.data());
  items.resize(count);
  return items;
}

/// A handle that is destroyed with its owner.
template <typename Handle>
class Owned {
 public:
  Owned() = default;
  Owned(Handle handle, std::function<void(Handle)> destroy)
      : handle_(handle), destroy_(std::move(destroy)) {}
  Owned(Owned&& other) noexcept { *this = std::move(other); }
  Owned& operator=(Owned&& other) noexcept {
    std::swap(handle_, other.handle_);
    std::swap(destroy_, other.destroy_);
    return *this;
  }
  ~Owned() {
    if (handle_ != VK_NULL_HANDLE) destroy_(handle_);
  }

  const Handle& operator*() const { return handle_; }

 private:
  Handle handle_ = VK_NULL_HANDLE;
  std::function<void(Handle)> destroy_;
};

}  // namespace anyshape::runtime::vulkan
