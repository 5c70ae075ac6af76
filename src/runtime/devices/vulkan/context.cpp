#include "runtime/devices/vulkan/context.h"

#include "runtime/devices/vulkan/matrices.h"

namespace anyshape::runtime::vulkan {

Context::Context(Instance& instance, const Adapter& adapter)
    : instance(instance), api(instance.api()), adapter(adapter) {
  const float priority = 0.5F;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = *adapter.queue_family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  Features features = adapter.features;
  features.vulkan11.pNext = &features.vulkan12;
  VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                          .pNext = &features.vulkan11,
                          .queueCreateInfoCount = 1,
                          .pQueueCreateInfos = &queue,
                          .pEnabledFeatures = &features.core};
  std::vector<const char*> extensions;
  MatrixFeatures matrix_features(adapter.required_lanes != 0);
  if (adapter.matrices) {
    features.vulkan12.pNext = matrix_features.chain();
    extensions.assign(MatrixFeatures::extensions.begin(), MatrixFeatures::extensions.end());
  }
  const VkPhysicalDeviceShaderIntegerDotProductFeaturesKHR dot_products{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES_KHR, &features.vulkan11,
      VK_TRUE};
  if (adapter.has_dot_products) {
    info.pNext = &dot_products;
    extensions.push_back(VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME);
  }
  info.enabledExtensionCount = extensions.size();
  info.ppEnabledExtensionNames = extensions.data();
  VkDevice made = VK_NULL_HANDLE;
  check(api.vkCreateDevice(adapter.handle, &info, nullptr, &made), "opening " + adapter.title());
  device_ = {made, [&instance](VkDevice handle) {
               if (!instance.is_inherited()) instance.api().vkDestroyDevice(handle, nullptr);
             }};
  api.vkGetDeviceQueue(made, *adapter.queue_family, 0, &queue_);
}

void Context::check(VkResult result, std::string_view action) {
  if (result == VK_ERROR_DEVICE_LOST) is_lost_ = true;
  vulkan::check(result, action);
}

void Context::require_usable() const {
  instance.refuse_if_inherited();
  if (is_lost_) vulkan::check(VK_ERROR_DEVICE_LOST, "doing earlier work");
}

void Context::submit(VkCommandBuffer commands, VkFence fence) {
  const VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .commandBufferCount = 1,
                          .pCommandBuffers = &commands};
  const std::lock_guard lock(queue_mutex_);
  check(api.vkQueueSubmit(queue_, 1, &info, fence), "taking work");
}

}  // namespace anyshape::runtime::vulkan
