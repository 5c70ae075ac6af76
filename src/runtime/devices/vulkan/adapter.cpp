#include "runtime/devices/vulkan/adapter.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "runtime/devices/vulkan/matrices.h"

namespace anyshape::runtime::vulkan {
namespace {

struct Kind {
  VkPhysicalDeviceType type;
  std::string_view name;
};

// The best first.
constexpr std::array<Kind, 5> kinds{{{VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, "discrete"},
                                     {VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU, "integrated"},
                                     {VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU, "virtual"},
                                     {VK_PHYSICAL_DEVICE_TYPE_CPU, "software"},
                                     {VK_PHYSICAL_DEVICE_TYPE_OTHER, "other"}}};

size_t rank_of(const Adapter& adapter) {
  const auto* const kind = std::ranges::find(kinds, adapter.properties.deviceType, &Kind::type);
  return std::min<size_t>(kind - kinds.begin(), kinds.size() - 1);
}

// Others, such as robust buffer access, would only slow the device down.
Features query_features(const Api& api, VkPhysicalDevice device) {
  Features all;
  VkPhysicalDeviceFeatures2 chain{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &all.vulkan11};
  all.vulkan11.pNext = &all.vulkan12;
  api.vkGetPhysicalDeviceFeatures2(device, &chain);
  Features used;
  using Core = VkPhysicalDeviceFeatures;
  for (const auto feature : {&Core::shaderInt64, &Core::shaderInt16, &Core::shaderFloat64}) {
    used.core.*feature = chain.features.*feature;
  }
  using V11 = VkPhysicalDeviceVulkan11Features;
  for (const auto feature : {&V11::storageBuffer16BitAccess, &V11::storagePushConstant16}) {
    used.vulkan11.*feature = all.vulkan11.*feature;
  }
  using V12 = VkPhysicalDeviceVulkan12Features;
  for (const auto feature :
       {&V12::bufferDeviceAddress, &V12::storageBuffer8BitAccess, &V12::storagePushConstant8,
        &V12::shaderInt8, &V12::shaderFloat16, &V12::shaderBufferInt64Atomics,
        &V12::shaderSubgroupExtendedTypes, &V12::scalarBlockLayout, &V12::vulkanMemoryModel,
        &V12::vulkanMemoryModelDeviceScope}) {
    used.vulkan12.*feature = all.vulkan12.*feature;
  }
  return used;
}

Adapter describe(const Api& api, VkPhysicalDevice device, int index) {
  Adapter adapter{device, index};
  api.vkGetPhysicalDeviceProperties(device, &adapter.properties);
  if (adapter.properties.apiVersion < VK_API_VERSION_1_2) return adapter;
  adapter.properties11 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES,
                          &adapter.properties12};
  adapter.properties12 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceProperties2 chain{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                    &adapter.properties11};
  api.vkGetPhysicalDeviceProperties2(device, &chain);
  adapter.properties11.pNext = nullptr;
  api.vkGetPhysicalDeviceMemoryProperties(device, &adapter.memory);
  adapter.features = query_features(api, device);
  const auto families =
      enumerate<VkQueueFamilyProperties>(api.vkGetPhysicalDeviceQueueFamilyProperties, device);
  for (uint32_t i = 0; i < families.size(); ++i) {
    if ((families[i].queueFlags & VK_QUEUE_COMPUTE_BIT) == 0) continue;
    // Prefer a compute-only queue family, which leaves the display responsive.
    if (adapter.queue_family && (families[i].queueFlags & VK_QUEUE_GRAPHICS_BIT) != 0) continue;
    adapter.queue_family = i;
    adapter.timestamp_bits = families[i].timestampValidBits;
  }
  return adapter;
}

}  // namespace

std::string Adapter::title() const {
  return fmt::format("device 'vulkan:{}' ({})", index, std::string_view(properties.deviceName));
}

std::string Adapter::identity() const {
  const std::string_view uuid(reinterpret_cast<const char*>(properties.pipelineCacheUUID),
                              VK_UUID_SIZE);
  return fmt::format("{} {} {} {}", properties.vendorID, properties.deviceID,
                     properties.driverVersion, uuid);
}

std::string_view Adapter::shortcoming() const {
  if (properties.apiVersion < VK_API_VERSION_1_2) return "Vulkan 1.2";
  if (features.vulkan12.bufferDeviceAddress == VK_FALSE) return "the feature bufferDeviceAddress";
  return queue_family ? "" : "a compute queue";
}

std::string_view Adapter::kind() const { return kinds[rank_of(*this)].name; }

uint64_t Adapter::memory_bytes() const {
  uint64_t largest = 0;
  for (const VkMemoryHeap& heap : std::span(memory.memoryHeaps, memory.memoryHeapCount)) {
    if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0) largest = std::max(largest, heap.size);
  }
  return largest;
}

int64_t Adapter::most_iterations() const {
  // Mesa 22's lavapipe leaves a loop silently after this many, and Mesa 26's does not.
  const bool is_limited = properties12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE &&
                          properties.driverVersion < VK_MAKE_API_VERSION(0, 26, 0, 0);
  return is_limited ? 65'535 : INT64_MAX;
}

std::vector<Adapter> list_adapters(const Instance& instance) {
  std::vector<Adapter> adapters;
  for (VkPhysicalDevice device : instance.physical_devices()) {
    adapters.push_back(describe(instance.api(), device, static_cast<int>(adapters.size())));
    // A device with the extension has its feature too.
    adapters.back().has_dot_products =
        has_extension(instance, device, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME);
    find_matrices(instance, adapters.back());
  }
  return adapters;
}

bool has_extension(const Instance& instance, VkPhysicalDevice device, std::string_view name) {
  const auto list = reinterpret_cast<PFN_vkEnumerateDeviceExtensionProperties>(
      instance.function("vkEnumerateDeviceExtensionProperties"));
  return list != nullptr &&
         std::ranges::any_of(enumerate<VkExtensionProperties>(list, device, nullptr),
                             [&](const auto& one) { return name == one.extensionName; });
}

const Adapter& choose_adapter(std::span<const Adapter> adapters, std::optional<int> index) {
  if (adapters.empty()) {
    fail(ErrorCode::device_unavailable,
         "there is no Vulkan device: no installed driver found its GPU");
  }
  if (index && *index >= std::ssize(adapters)) {
    fail(ErrorCode::device_unavailable, "there is no device 'vulkan:{}', only {}", *index,
         join(adapters, [](const Adapter& adapter) { return adapter.title(); }));
  }
  const auto order = [](const Adapter& adapter) {
    return std::pair(!adapter.shortcoming().empty(), rank_of(adapter));
  };
  const Adapter& chosen = index ? adapters[*index] : *std::ranges::min_element(adapters, {}, order);
  if (!chosen.shortcoming().empty()) {
    fail(ErrorCode::device_unavailable, "{} lacks {}", chosen.title(), chosen.shortcoming());
  }
  return chosen;
}

}  // namespace anyshape::runtime::vulkan
