#pragma once

#include <mutex>
#include <string>

#include "runtime/devices/vulkan/api.h"

namespace anyshape::runtime::vulkan {

/// The loader and its drivers. An instance lasts as long as the process, since drivers are slow to
/// load and unsafe to unload.
class Instance {
 public:
  /// With the Khronos validation layer or without. Throws `device_unavailable`.
  static Instance& get(bool validate);

  const Api& api() const { return api_; }
  std::vector<VkPhysicalDevice> physical_devices() const;
  /// One that is not in `api`, or null.
  PFN_vkVoidFunction function(const char* name) const { return lookup_(handle_, name); }
  /// The version of Vulkan that the validation layer knows; without it, the highest number.
  uint32_t layer_version() const { return layer_version_; }

  /// A driver's threads and connections do not survive a fork, so a child must not call it.
  bool is_inherited() const;
  void refuse_if_inherited() const;

  /// Throws an internal error if the validation layer has reported anything since the last call.
  void raise_reports();

 private:
  explicit Instance(bool validate);
  static VkBool32 on_message(VkDebugUtilsMessageSeverityFlagBitsEXT severity,
                             VkDebugUtilsMessageTypeFlagsEXT types,
                             const VkDebugUtilsMessengerCallbackDataEXT* data, void* instance);

  Api api_;
  PFN_vkGetInstanceProcAddr lookup_ = nullptr;
  uint32_t layer_version_ = UINT32_MAX;
  VkInstance handle_ = VK_NULL_HANDLE;
  int generation_;
  std::mutex mutex_;
  std::string first_report_;
};

}  // namespace anyshape::runtime::vulkan
