#pragma once

// VK_KHR_cooperative_matrix. Older Vulkan headers lack it, so what is used of it is declared here.

#include <array>
#include <optional>

#include "runtime/devices/vulkan/instance.h"
#include "target/target.h"

namespace anyshape::runtime::vulkan {

struct Adapter;

/// The best of the device's shapes that kernels can be made for, if it has all else that they need.
/// Nothing under a validation layer that is older than the extension, and would refuse it.
std::optional<target::MatrixShape> find_matrices(const Instance& instance, const Adapter& adapter);

/// What a device is asked for, and created with. Matrices need every lane of their subgroups.
class MatrixFeatures {
 public:
  static constexpr std::array<const char*, 2> extensions{
      "VK_KHR_cooperative_matrix", VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME};

  MatrixFeatures();
  MatrixFeatures(const MatrixFeatures&) = delete;
  MatrixFeatures& operator=(const MatrixFeatures&) = delete;

  /// For a `pNext`.
  void* chain() { return &subgroups_; }
  bool are_all_set() const;

 private:
  struct {
    int32_t type = 1000506000;
    void* next = nullptr;
    VkBool32 cooperative_matrix = VK_TRUE;
    VkBool32 robust_buffer_access = VK_FALSE;
  } matrices_;
  VkPhysicalDeviceSubgroupSizeControlFeaturesEXT subgroups_;
};

}  // namespace anyshape::runtime::vulkan
