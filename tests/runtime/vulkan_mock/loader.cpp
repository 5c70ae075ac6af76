// $VULKAN_MOCK_FAULT names the fault, and may change while the process runs.

#define VK_NO_PROTOTYPES
#include <dlfcn.h>
#include <vulkan/vulkan_core.h>

#include <cstdlib>
#include <string_view>

namespace {

bool has_fault(std::string_view name) {
  const char* chosen = std::getenv("VULKAN_MOCK_FAULT");
  return chosen != nullptr && name == chosen;
}

template <typename Function>
Function real = nullptr;

void get_properties(VkPhysicalDevice device, VkPhysicalDeviceProperties* properties) {
  real<PFN_vkGetPhysicalDeviceProperties>(device, properties);
  if (has_fault("old")) properties->apiVersion = VK_API_VERSION_1_1;
}

void get_features(VkPhysicalDevice device, VkPhysicalDeviceFeatures2* features) {
  real<PFN_vkGetPhysicalDeviceFeatures2>(device, features);
  if (has_fault("no_int64")) features->features.shaderInt64 = VK_FALSE;
}

VkResult allocate(VkDevice device, const VkMemoryAllocateInfo* info,
                  const VkAllocationCallbacks* callbacks, VkDeviceMemory* memory) {
  if (has_fault("no_memory")) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  return real<PFN_vkAllocateMemory>(device, info, callbacks, memory);
}

VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo* infos, VkFence fence) {
  if (has_fault("lost_on_submit")) return VK_ERROR_DEVICE_LOST;
  return real<PFN_vkQueueSubmit>(queue, count, infos, fence);
}

VkResult wait(VkDevice device, uint32_t count, const VkFence* fences, VkBool32 all, uint64_t time) {
  const VkResult result = real<PFN_vkWaitForFences>(device, count, fences, all, time);
  return has_fault("lost_on_wait") ? VK_ERROR_DEVICE_LOST : result;
}

// A constant for a stage that the layout lacks, for the validation layer to find.
void push(VkCommandBuffer commands, VkPipelineLayout layout, VkShaderStageFlags stages,
          uint32_t offset, uint32_t size, const void* values) {
  real<PFN_vkCmdPushConstants>(commands, layout, stages, offset, size, values);
  if (has_fault("misuse")) {
    real<PFN_vkCmdPushConstants>(commands, layout, VK_SHADER_STAGE_VERTEX_BIT, 0, 4, values);
  }
}

template <typename Function>
PFN_vkVoidFunction wrap(Function wrapper, PFN_vkVoidFunction found) {
  real<Function> = reinterpret_cast<Function>(found);
  return reinterpret_cast<PFN_vkVoidFunction>(wrapper);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] PFN_vkVoidFunction vkGetInstanceProcAddr(
    VkInstance instance, const char* function) {
  static const auto lookup = reinterpret_cast<PFN_vkGetInstanceProcAddr>(
      dlsym(dlopen(SYSTEM_LOADER, RTLD_LAZY), "vkGetInstanceProcAddr"));
  const PFN_vkVoidFunction found = lookup(instance, function);
  const std::string_view name = function;
  if (name == "vkGetPhysicalDeviceProperties") return wrap(get_properties, found);
  if (name == "vkGetPhysicalDeviceFeatures2") return wrap(get_features, found);
  if (name == "vkAllocateMemory") return wrap(allocate, found);
  if (name == "vkQueueSubmit") return wrap(submit, found);
  if (name == "vkWaitForFences") return wrap(wait, found);
  if (name == "vkCmdPushConstants") return wrap(push, found);
  return found;
}
