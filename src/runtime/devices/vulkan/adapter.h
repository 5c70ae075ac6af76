#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/devices/vulkan/instance.h"
#include "target/target.h"

namespace anyshape::runtime::vulkan {

/// The features that shaders may use, and no others, so that a device enables all of them.
struct Features {
  VkPhysicalDeviceFeatures core{};
  VkPhysicalDeviceVulkan11Features vulkan11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  VkPhysicalDeviceVulkan12Features vulkan12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
};

/// What a physical device says of itself.
struct Adapter {
  VkPhysicalDevice handle = VK_NULL_HANDLE;
  int index = 0;  ///< The N of "vulkan:N".
  VkPhysicalDeviceProperties properties{};
  VkPhysicalDeviceVulkan11Properties properties11{};
  VkPhysicalDeviceVulkan12Properties properties12{};
  VkPhysicalDeviceMemoryProperties memory{};
  Features features;
  bool has_dot_products = false;  ///< VK_KHR_shader_integer_dot_product.
  std::optional<target::MatrixShape> matrices;
  /// The subgroup size that kernels with matrices ask for. 0 takes the one that the device reports.
  uint32_t required_lanes = 0;
  std::optional<uint32_t> queue_family;  ///< One that computes.
  uint32_t timestamp_bits = 0;

  /// As "device 'vulkan:0' (llvmpipe)".
  std::string title() const;
  /// Changes with the kind of hardware and with the driver. It is not text.
  std::string identity() const;
  /// The first minimum requirement that it does not meet. Empty if it is usable.
  std::string_view shortcoming() const;
  std::string_view kind() const;
  uint64_t memory_bytes() const;
  bool is_software() const { return properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU; }
  /// The most iterations that a thread may take in all its loops.
  int64_t most_iterations() const;
};

std::vector<Adapter> list_adapters(const Instance& instance);
bool has_extension(const Instance& instance, VkPhysicalDevice device, std::string_view name);

/// The one of that index, or else the first usable one that is discrete, integrated or software, in
/// that order. Throws `device_unavailable`.
const Adapter& choose_adapter(std::span<const Adapter> adapters, std::optional<int> index);

}  // namespace anyshape::runtime::vulkan
