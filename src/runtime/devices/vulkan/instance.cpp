#include "runtime/devices/vulkan/instance.h"

#include <array>

#include "base/error.h"
#include "base/os/machine.h"
#include "base/os/threads.h"

namespace anyshape::runtime::vulkan {
namespace {

constexpr const char* layer = "VK_LAYER_KHRONOS_validation";

PFN_vkGetInstanceProcAddr open_loader() {
  try {
    return reinterpret_cast<PFN_vkGetInstanceProcAddr>(
        os::load_symbol(std::string(os::vulkan_loader), "vkGetInstanceProcAddr"));
  } catch (const Error& error) {
    fail(ErrorCode::device_unavailable, "there is no Vulkan loader ({}); install the system's",
         error.what());
  }
}

template <typename Function>
Function find(PFN_vkGetInstanceProcAddr lookup, VkInstance instance, const char* name) {
  const PFN_vkVoidFunction function = lookup(instance, name);
  if (function == nullptr) {
    fail(ErrorCode::device_unavailable, "the Vulkan loader lacks {}; Vulkan 1.2 is needed", name);
  }
  return reinterpret_cast<Function>(function);
}

VkInstance create_instance(PFN_vkGetInstanceProcAddr lookup, bool validate) {
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .pEngineName = "anyshape",
                                      .apiVersion = VK_API_VERSION_1_2};
  VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                            .pApplicationInfo = &application};
  const std::array<const char*, 2> extensions{VK_EXT_DEBUG_UTILS_EXTENSION_NAME,
                                              VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME};
  const auto feature = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
  const VkValidationFeaturesEXT features{.sType = VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT,
                                         .enabledValidationFeatureCount = 1,
                                         .pEnabledValidationFeatures = &feature};
  if (validate) {
    info.pNext = &features;
    info.enabledLayerCount = 1;
    info.ppEnabledLayerNames = &layer;
    info.enabledExtensionCount = extensions.size();
    info.ppEnabledExtensionNames = extensions.data();
  }
  VkInstance instance = VK_NULL_HANDLE;
  const VkResult result = find<PFN_vkCreateInstance>(lookup, VK_NULL_HANDLE, "vkCreateInstance")(
      &info, nullptr, &instance);
  if (result == VK_ERROR_LAYER_NOT_PRESENT && validate) {
    fail(ErrorCode::device_unavailable, "ANYSHAPE_VULKAN_CHECK needs {}, which is not installed",
         layer);
  }
  check(result, "starting");
  return instance;
}

uint32_t version_of_layer(PFN_vkGetInstanceProcAddr lookup) {
  const auto list = find<PFN_vkEnumerateInstanceLayerProperties>(
      lookup, VK_NULL_HANDLE, "vkEnumerateInstanceLayerProperties");
  for (const VkLayerProperties& properties : enumerate<VkLayerProperties>(list)) {
    if (std::string_view(properties.layerName) == layer) return properties.specVersion;
  }
  return 0;
}

}  // namespace

Instance& Instance::get(bool validate) {
  const os::ForkDelay until_started;
  // A constructor that throws is tried again by the next call.
  if (validate) {
    static Instance& validated = *new Instance(true);
    return validated;
  }
  static Instance& plain = *new Instance(false);
  return plain;
}

Instance::Instance(bool validate) : generation_(os::fork_generation()) {
  const PFN_vkGetInstanceProcAddr lookup = open_loader();
  lookup_ = lookup;
  handle_ = create_instance(lookup, validate);
#define ANYSHAPE_FIND(name) api_.name = find<PFN_##name>(lookup, handle_, #name);
  ANYSHAPE_VULKAN_FUNCTIONS(ANYSHAPE_FIND)
#undef ANYSHAPE_FIND
  if (!validate) return;
  layer_version_ = version_of_layer(lookup);
  const VkDebugUtilsMessengerCreateInfoEXT info{
      .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
      .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                         VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
      .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
      .pfnUserCallback = on_message,
      .pUserData = this};
  VkDebugUtilsMessengerEXT messenger = VK_NULL_HANDLE;
  check(find<PFN_vkCreateDebugUtilsMessengerEXT>(lookup, handle_, "vkCreateDebugUtilsMessengerEXT")(
            handle_, &info, nullptr, &messenger),
        "starting the validation layer");
}

VkBool32 Instance::on_message(VkDebugUtilsMessageSeverityFlagBitsEXT /*severity*/,
                              VkDebugUtilsMessageTypeFlagsEXT /*types*/,
                              const VkDebugUtilsMessengerCallbackDataEXT* data, void* instance) {
  auto& self = *static_cast<Instance*>(instance);
  const std::lock_guard lock(self.mutex_);
  if (self.first_report_.empty()) self.first_report_ = data->pMessage;
  return VK_FALSE;
}

void Instance::raise_reports() {
  const std::lock_guard lock(mutex_);
  if (first_report_.empty()) return;
  internal_error("the Vulkan validation layer reports: {}", std::exchange(first_report_, {}));
}

std::vector<VkPhysicalDevice> Instance::physical_devices() const {
  refuse_if_inherited();
  // This fails where drivers are installed but none has its hardware, and the list is then empty.
  return enumerate<VkPhysicalDevice>(api_.vkEnumeratePhysicalDevices, handle_);
}

bool Instance::is_inherited() const { return generation_ != os::fork_generation(); }

void Instance::refuse_if_inherited() const {
  if (!is_inherited()) return;
  fail(ErrorCode::device_unavailable,
       "Vulkan cannot be used in a process forked from one that has used it; start the process "
       "afresh, as multiprocessing's 'spawn' does");
}

}  // namespace anyshape::runtime::vulkan
