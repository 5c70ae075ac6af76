// $VULKAN_MOCK_FAULT names the fault, and may change while the process runs.
//
// With "idle", which must be set from the start, the device looks like a discrete GPU, and records
// and runs nothing. What a run then takes is the host's own time.

#define VK_NO_PROTOTYPES
#include <dlfcn.h>
#include <vulkan/vulkan_core.h>

#include <cstdint>
#include <cstdlib>
#include <span>
#include <string_view>

// For the process that has loaded this to read. Dispatches are counted only while it is idle.
extern "C" {
[[gnu::visibility("default")]] int64_t vulkan_mock_recordings = 0;
[[gnu::visibility("default")]] int64_t vulkan_mock_dispatches = 0;
[[gnu::visibility("default")]] int64_t vulkan_mock_required_lanes = 0;
}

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
  if (has_fault("intel")) properties->vendorID = 0x8086;
  if (has_fault("idle")) properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
}

void get_chained_properties(VkPhysicalDevice device, VkPhysicalDeviceProperties2* properties) {
  real<PFN_vkGetPhysicalDeviceProperties2>(device, properties);
  for (auto* link = static_cast<VkBaseOutStructure*>(properties->pNext); link != nullptr;
       link = link->pNext) {
    if (link->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES &&
        has_fault("no_infinities")) {
      reinterpret_cast<VkPhysicalDeviceVulkan12Properties*>(link)
          ->shaderSignedZeroInfNanPreserveFloat32 = VK_FALSE;
    }
  }
}

void get_features(VkPhysicalDevice device, VkPhysicalDeviceFeatures2* features) {
  real<PFN_vkGetPhysicalDeviceFeatures2>(device, features);
  if (has_fault("no_int64") || has_fault("no_64_bits")) features->features.shaderInt64 = VK_FALSE;
  if (has_fault("no_64_bits")) features->features.shaderFloat64 = VK_FALSE;
}

// A small device has no dot products either.
VkResult list_extensions(VkPhysicalDevice device, const char* layer, uint32_t* count,
                         VkExtensionProperties* list) {
  const VkResult result =
      real<PFN_vkEnumerateDeviceExtensionProperties>(device, layer, count, list);
  if (list == nullptr || !(has_fault("no_int64") || has_fault("no_64_bits"))) return result;
  for (VkExtensionProperties& extension : std::span(list, *count)) {
    if (std::string_view(extension.extensionName) ==
        VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME)
      extension = {};
  }
  return result;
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

VkResult begin(VkCommandBuffer commands, const VkCommandBufferBeginInfo* info) {
  ++vulkan_mock_recordings;
  return real<PFN_vkBeginCommandBuffer>(commands, info);
}

VkResult make_pipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                        const VkComputePipelineCreateInfo* infos,
                        const VkAllocationCallbacks* callbacks, VkPipeline* pipelines) {
  using Lanes = VkPipelineShaderStageRequiredSubgroupSizeCreateInfoEXT;
  if (const auto* lanes = static_cast<const Lanes*>(infos->stage.pNext)) {
    vulkan_mock_required_lanes = lanes->requiredSubgroupSize;
  }
  return real<PFN_vkCreateComputePipelines>(device, cache, count, infos, callbacks, pipelines);
}

// The argument gives only the type. A VkResult of 0 is success.
template <typename Result, typename... Arguments>
PFN_vkVoidFunction nothing_as(Result (* /*function*/)(Arguments...)) {
  return reinterpret_cast<PFN_vkVoidFunction>(+[](Arguments...) { return Result(); });
}

void count_dispatch(VkCommandBuffer /*commands*/, uint32_t /*x*/, uint32_t /*y*/, uint32_t /*z*/) {
  ++vulkan_mock_dispatches;
}

// Null for a function that an idle device still needs.
PFN_vkVoidFunction idle(std::string_view name) {
  if (name == "vkCmdDispatch") return reinterpret_cast<PFN_vkVoidFunction>(count_dispatch);
  if (name == "vkResetCommandPool") return nothing_as(PFN_vkResetCommandPool());
  if (name == "vkBeginCommandBuffer") return nothing_as(PFN_vkBeginCommandBuffer());
  if (name == "vkCmdBindPipeline") return nothing_as(PFN_vkCmdBindPipeline());
  if (name == "vkCmdPushConstants") return nothing_as(PFN_vkCmdPushConstants());
  if (name == "vkCmdCopyBuffer") return nothing_as(PFN_vkCmdCopyBuffer());
  if (name == "vkCmdPipelineBarrier") return nothing_as(PFN_vkCmdPipelineBarrier());
  if (name == "vkEndCommandBuffer") return nothing_as(PFN_vkEndCommandBuffer());
  if (name == "vkQueueSubmit") return nothing_as(PFN_vkQueueSubmit());
  if (name == "vkWaitForFences") return nothing_as(PFN_vkWaitForFences());
  if (name == "vkResetFences") return nothing_as(PFN_vkResetFences());
  return nullptr;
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
  if (has_fault("idle") && idle(name) != nullptr) return idle(name);
  if (name == "vkBeginCommandBuffer") return wrap(begin, found);
  if (name == "vkGetPhysicalDeviceProperties") return wrap(get_properties, found);
  if (name == "vkGetPhysicalDeviceProperties2") return wrap(get_chained_properties, found);
  if (name == "vkEnumerateDeviceExtensionProperties") return wrap(list_extensions, found);
  if (name == "vkGetPhysicalDeviceFeatures2") return wrap(get_features, found);
  if (name == "vkCreateComputePipelines") return wrap(make_pipelines, found);
  if (name == "vkAllocateMemory") return wrap(allocate, found);
  if (name == "vkQueueSubmit") return wrap(submit, found);
  if (name == "vkWaitForFences") return wrap(wait, found);
  if (name == "vkCmdPushConstants") return wrap(push, found);
  return found;
}
