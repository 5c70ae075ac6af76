#include "runtime/devices/vulkan/api.h"

#include "base/error.h"

namespace anyshape::runtime::vulkan {

void check(VkResult result, std::string_view action) {
  if (result >= VK_SUCCESS) return;
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY:
      fail(ErrorCode::out_of_memory, "the Vulkan driver ran out of host memory while {}", action);
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    case VK_ERROR_TOO_MANY_OBJECTS:
    case VK_ERROR_MEMORY_MAP_FAILED:
      fail(ErrorCode::out_of_memory, "the Vulkan device ran out of memory while {}", action);
    case VK_ERROR_DEVICE_LOST:
      fail(ErrorCode::device_lost, "the Vulkan device was lost while {}; open the model again",
           action);
    case VK_ERROR_INCOMPATIBLE_DRIVER:
      fail(ErrorCode::device_unavailable,
           "there is no Vulkan device: no driver was found; install the one for your GPU");
    default:
      fail(ErrorCode::device_unavailable, "the Vulkan driver failed with error {} while {}",
           static_cast<int>(result), action);
  }
}

}  // namespace anyshape::runtime::vulkan
