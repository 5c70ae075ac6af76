#include "runtime/devices/vulkan/matrices.h"

#include <algorithm>
#include <cstdlib>

#include "runtime/devices/vulkan/adapter.h"

namespace anyshape::runtime::vulkan {
namespace {

constexpr uint32_t first_version = VK_MAKE_API_VERSION(0, 1, 3, 255);

// VkComponentTypeKHR and VkScopeKHR.
constexpr int32_t float16 = 0;
constexpr int32_t float32 = 1;
constexpr int32_t subgroup_scope = 3;

// VkCooperativeMatrixPropertiesKHR.
struct Offer {
  int32_t type = 1000506001;
  void* next = nullptr;
  uint32_t rows = 0;
  uint32_t columns = 0;
  uint32_t depth = 0;
  std::array<int32_t, 4> types{};  // Of A, B, C and the result.
  VkBool32 saturates = VK_FALSE;
  int32_t scope = 0;
};
using ListOffers = VkResult(VKAPI_PTR*)(VkPhysicalDevice, uint32_t*, Offer*);

bool has_extensions(const Instance& instance, VkPhysicalDevice device) {
  return std::ranges::all_of(MatrixFeatures::extensions, [&](std::string_view name) {
    return has_extension(instance, device, name);
  });
}

// The extension itself promises matrices in compute shaders.
bool has_features(const Instance& instance, const Adapter& adapter, MatrixFeatures& features) {
  const VkPhysicalDeviceVulkan12Features& common = adapter.features.vulkan12;
  if (common.shaderFloat16 == VK_FALSE || common.vulkanMemoryModel == VK_FALSE ||
      common.vulkanMemoryModelDeviceScope == VK_FALSE ||
      adapter.properties12.shaderSignedZeroInfNanPreserveFloat16 == VK_FALSE ||
      adapter.properties.limits.maxComputeSharedMemorySize < target::most_matrix_workgroup_bytes ||
      instance.layer_version() < first_version || !has_extensions(instance, adapter.handle)) {
    return false;
  }
  VkPhysicalDeviceFeatures2 chain{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, features.chain()};
  instance.api().vkGetPhysicalDeviceFeatures2(adapter.handle, &chain);
  return features.has_matrices();
}

VkPhysicalDeviceSubgroupSizeControlPropertiesEXT subgroup_sizes(const Instance& instance,
                                                                const Adapter& adapter) {
  VkPhysicalDeviceSubgroupSizeControlPropertiesEXT sizes{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES_EXT};
  VkPhysicalDeviceProperties2 chain{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &sizes};
  instance.api().vkGetPhysicalDeviceProperties2(adapter.handle, &chain);
  return sizes;
}

// The tiles were chosen for sides of 16.
int distance_from_best(const target::MatrixShape& shape) {
  return std::abs(shape.rows - 16) + std::abs(shape.columns - 16) + std::abs(shape.depth - 16);
}

}  // namespace

MatrixFeatures::MatrixFeatures(bool requires_lanes)
    : subgroups_{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES_EXT,
                 .pNext = &matrices_,
                 .subgroupSizeControl = requires_lanes ? VK_TRUE : VK_FALSE,
                 .computeFullSubgroups = VK_TRUE} {}

bool MatrixFeatures::has_matrices() const {
  return matrices_.cooperative_matrix != VK_FALSE && subgroups_.computeFullSubgroups != VK_FALSE;
}

// Intel's GPUs report 32 lanes, but their least size is the width of the hardware. A wider subgroup
// has no more registers, so a tile of sums would spill.
uint32_t lanes_to_require(const Adapter& adapter,
                          const VkPhysicalDeviceSubgroupSizeControlPropertiesEXT& sizes) {
  constexpr uint32_t intel = 0x8086;
  const bool is_allowed = (sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0 &&
                          uint64_t{sizes.minSubgroupSize} * sizes.maxComputeWorkgroupSubgroups >=
                              target::most_workgroup_threads;
  return adapter.properties.vendorID == intel && is_allowed ? sizes.minSubgroupSize : 0;
}

void find_matrices(const Instance& instance, Adapter& adapter) {
  MatrixFeatures features;
  if (!has_features(instance, adapter, features)) return;
  const auto list = reinterpret_cast<ListOffers>(
      instance.function("vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  if (list == nullptr) return;
  if (features.can_require_lanes()) {
    adapter.required_lanes = lanes_to_require(adapter, subgroup_sizes(instance, adapter));
  }
  const uint32_t lanes =
      adapter.required_lanes != 0 ? adapter.required_lanes : adapter.properties11.subgroupSize;
  std::optional<target::MatrixShape>& best = adapter.matrices;
  for (const Offer& offer : enumerate<Offer>(list, adapter.handle)) {
    const target::MatrixShape shape{static_cast<int>(offer.rows), static_cast<int>(offer.columns),
                                    static_cast<int>(offer.depth), static_cast<int>(lanes)};
    if (offer.types == std::array{float16, float16, float32, float32} &&
        offer.scope == subgroup_scope && offer.saturates == VK_FALSE && is_supported(shape) &&
        (!best || distance_from_best(shape) < distance_from_best(*best))) {
      best = shape;
    }
  }
}

}  // namespace anyshape::runtime::vulkan
