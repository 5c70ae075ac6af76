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
bool has_features(const Instance& instance, const Adapter& adapter) {
  const VkPhysicalDeviceVulkan12Features& common = adapter.features.vulkan12;
  if (common.shaderFloat16 == VK_FALSE || common.vulkanMemoryModel == VK_FALSE ||
      common.vulkanMemoryModelDeviceScope == VK_FALSE ||
      adapter.properties12.shaderSignedZeroInfNanPreserveFloat16 == VK_FALSE ||
      adapter.properties.limits.maxComputeSharedMemorySize < target::most_matrix_workgroup_bytes ||
      instance.layer_version() < first_version || !has_extensions(instance, adapter.handle)) {
    return false;
  }
  MatrixFeatures features;
  VkPhysicalDeviceFeatures2 chain{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, features.chain()};
  instance.api().vkGetPhysicalDeviceFeatures2(adapter.handle, &chain);
  return features.are_all_set();
}

// The tiles were chosen for sides of 16.
int distance_from_best(const target::MatrixShape& shape) {
  return std::abs(shape.rows - 16) + std::abs(shape.columns - 16) + std::abs(shape.depth - 16);
}

}  // namespace

MatrixFeatures::MatrixFeatures()
    : subgroups_{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES_EXT,
                 .pNext = &matrices_,
                 .computeFullSubgroups = VK_TRUE} {}

bool MatrixFeatures::are_all_set() const {
  return matrices_.cooperative_matrix != VK_FALSE && subgroups_.computeFullSubgroups != VK_FALSE;
}

std::optional<target::MatrixShape> find_matrices(const Instance& instance, const Adapter& adapter) {
  if (!has_features(instance, adapter)) return std::nullopt;
  const auto list = reinterpret_cast<ListOffers>(
      instance.function("vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  if (list == nullptr) return std::nullopt;
  std::optional<target::MatrixShape> best;
  for (const Offer& offer : enumerate<Offer>(list, adapter.handle)) {
    const target::MatrixShape shape{static_cast<int>(offer.rows), static_cast<int>(offer.columns),
                                    static_cast<int>(offer.depth),
                                    static_cast<int>(adapter.properties11.subgroupSize)};
    if (offer.types == std::array{float16, float16, float32, float32} &&
        offer.scope == subgroup_scope && offer.saturates == VK_FALSE && is_supported(shape) &&
        (!best || distance_from_best(shape) < distance_from_best(*best))) {
      best = shape;
    }
  }
  return best;
}

}  // namespace anyshape::runtime::vulkan
