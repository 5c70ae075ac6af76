#pragma once

// VK_KHR_cooperative_matrix. Older Vulkan headers lack it, so what is used of it is declared here.

#include <array>

#include "runtime/devices/vulkan/instance.h"
#include "target/target.h"

namespace anyshape::runtime::vulkan {

struct Adapter;

/// Gives `adapter` the best of its shapes that kernels can be made for, if it has all else that
/// they need, and its `required_lanes`. It gets none under a validation layer that is older than
/// the extension, and would refuse it.
void find_matrices(const Instance& instance, Adapter& adapter);

/// The subgroup size to ask for on a device that allows `sizes`, or 0 for none.
uint32_t lanes_to_require(const Adapter& adapter,
                          const VkPhysicalDeviceSubgroupSizeControlPropertiesEXT& sizes);

/// What a device is asked for, and created with. Matrices need every lane of their subgroups.
class MatrixFeatures {
 public:
  static constexpr std::array<const char*, 2> extensions{
      "VK_KHR_cooperative_matrix", VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME};

  explicit MatrixFeatures(bool requires_lanes = false);
  MatrixFeatures(const MatrixFeatures&) = delete;
  MatrixFeatures& operator=(const MatrixFeatures&) = delete;

  /// For a `pNext`.
  void* chain() { return &subgroups_; }
  bool has_matrices() const;
  bool can_require_lanes() const { return subgroups_.subgroupSizeControl != VK_FALSE; }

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
