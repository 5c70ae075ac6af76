#include "runtime/devices/vulkan/compute_units.h"

#include <algorithm>

#include "base/os/threads.h"
#include "module/compute_units.h"

namespace anyshape::runtime::vulkan {
namespace {

constexpr int integrated_units = 16;

}  // namespace

int count_compute_units(const Instance& instance, const Adapter& adapter) {
  if (adapter.is_software()) return os::available_cpus();
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
  VkPhysicalDeviceShaderCoreProperties2AMD amd{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD};
  VkPhysicalDeviceShaderCoreBuiltinsPropertiesARM arm{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_BUILTINS_PROPERTIES_ARM};
  const auto ask = [&](const char* extension, void* answer) {
    if (!has_extension(instance, adapter.handle, extension)) return;
    VkPhysicalDeviceProperties2 chain{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, answer};
    instance.api().vkGetPhysicalDeviceProperties2(adapter.handle, &chain);
  };
  ask(VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME, &nvidia);
  ask(VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME, &amd);
  ask(VK_ARM_SHADER_CORE_BUILTINS_EXTENSION_NAME, &arm);
  const uint32_t told =
      std::max({nvidia.shaderSMCount, amd.activeComputeUnitCount, arm.shaderCoreCount});
  if (told > 0) return static_cast<int>(told);
  return adapter.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU
             ? integrated_units
             : module::nominal_compute_units;
}

}  // namespace anyshape::runtime::vulkan
