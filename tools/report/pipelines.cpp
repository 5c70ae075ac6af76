// anyshape-pipelines: compiles kernels on the first Vulkan device, and prints as JSON what its
// driver says of each. It submits nothing, so RADV's compile-only device serves.

#include <cstdio>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/os/files.h"
#include "base/os/machine.h"
#include "module/arguments.h"
#include "runtime/devices/vulkan/api.h"
#include "target/target.h"

#define ANYSHAPE_FUNCTION(name) function<PFN_##name>(#name)

namespace anyshape::report {
namespace {

using nlohmann::json;
using runtime::vulkan::check;

/// Its handles last until the process ends.
class PipelineCompiler {
 public:
  PipelineCompiler() {
    const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                        .apiVersion = VK_API_VERSION_1_2};
    const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                    .pApplicationInfo = &application};
    check(ANYSHAPE_FUNCTION(vkCreateInstance)(&info, nullptr, &instance_), "starting");
    const auto adapters = runtime::vulkan::enumerate<VkPhysicalDevice>(
        ANYSHAPE_FUNCTION(vkEnumeratePhysicalDevices), instance_);
    if (adapters.empty()) fail(ErrorCode::device_unavailable, "there is no Vulkan device");
    open(adapters[0]);
  }

  json describe(const Bytes& shader) const {
    const VkPipelineExecutableInfoKHR executable{
        .sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR, .pipeline = compile(shader)};
    json facts;
    for (const auto& statistic : list<VkPipelineExecutableStatisticKHR>(
             ANYSHAPE_FUNCTION(vkGetPipelineExecutableStatisticsKHR), executable,
             VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR)) {
      if (statistic.format == VK_PIPELINE_EXECUTABLE_STATISTIC_FORMAT_UINT64_KHR) {
        facts[statistic.name] = statistic.value.u64;
      }
    }
    const auto get = ANYSHAPE_FUNCTION(vkGetPipelineExecutableInternalRepresentationsKHR);
    auto forms = list<VkPipelineExecutableInternalRepresentationKHR>(
        get, executable, VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INTERNAL_REPRESENTATION_KHR);
    std::vector<std::string> texts(forms.size());
    for (size_t i = 0; i < forms.size(); ++i) {
      texts[i].resize(forms[i].dataSize);
      forms[i].pData = texts[i].data();
    }
    auto count = static_cast<uint32_t>(forms.size());
    check(get(device_, &executable, &count, forms.data()), "reading a kernel's code");
    for (size_t i = 0; i < forms.size(); ++i) {
      if (forms[i].isText != 0) facts[forms[i].name] = texts[i].substr(0, texts[i].find('\0'));
    }
    return facts;
  }

 private:
  template <typename Function>
  Function function(const char* name) const {
    static const auto find = reinterpret_cast<PFN_vkGetInstanceProcAddr>(
        os::load_symbol(std::string(os::vulkan_loader), "vkGetInstanceProcAddr"));
    const PFN_vkVoidFunction found = find(instance_, name);
    if (found == nullptr) fail(ErrorCode::device_unavailable, "the driver has no {}", name);
    return reinterpret_cast<Function>(found);
  }

  template <typename Item, typename Function>
  std::vector<Item> list(Function get, const VkPipelineExecutableInfoKHR& executable,
                         VkStructureType type) const {
    uint32_t count = 0;
    check(get(device_, &executable, &count, nullptr), "describing a kernel");
    std::vector<Item> items(count, Item{.sType = type});
    check(get(device_, &executable, &count, items.data()), "describing a kernel");
    items.resize(count);
    return items;
  }

  void open(VkPhysicalDevice adapter) {
    VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR reports{
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR};
    VkPhysicalDeviceVulkan12Features newer{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                                           &reports};
    VkPhysicalDeviceVulkan11Features older{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES,
                                           &newer};
    VkPhysicalDeviceFeatures2 features{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &older};
    ANYSHAPE_FUNCTION(vkGetPhysicalDeviceFeatures2)(adapter, &features);
    features.features.robustBufferAccess = VK_FALSE;
    const float priority = 1;
    const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                        .queueCount = 1,
                                        .pQueuePriorities = &priority};
    const char* extension = VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME;
    const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                  .pNext = &features,
                                  .queueCreateInfoCount = 1,
                                  .pQueueCreateInfos = &queue,
                                  .enabledExtensionCount = 1,
                                  .ppEnabledExtensionNames = &extension};
    check(ANYSHAPE_FUNCTION(vkCreateDevice)(adapter, &info, nullptr, &device_),
          "opening a device that describes its pipelines");
    const VkPushConstantRange constants{VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                        module::most_push_constant_bytes};
    const VkPipelineLayoutCreateInfo layout{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                            .pushConstantRangeCount = 1,
                                            .pPushConstantRanges = &constants};
    check(ANYSHAPE_FUNCTION(vkCreatePipelineLayout)(device_, &layout, nullptr, &layout_),
          "loading kernels");
  }

  VkPipeline compile(const Bytes& shader) const {
    const VkShaderModuleCreateInfo source{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                          .codeSize = shader.size,
                                          .pCode = reinterpret_cast<const uint32_t*>(shader.data)};
    VkShaderModule module = VK_NULL_HANDLE;
    check(ANYSHAPE_FUNCTION(vkCreateShaderModule)(device_, &source, nullptr, &module),
          "reading a kernel");
    // Workgroup memory that a run sizes is taken at its largest.
    const uint32_t words = target::most_workgroup_bytes / sizeof(uint32_t);
    const VkSpecializationMapEntry entry{module::workgroup_words_constant, 0, sizeof words};
    const VkSpecializationInfo constants{1, &entry, sizeof words, &words};
    const VkComputePipelineCreateInfo info{
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .flags = VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR |
                 VK_PIPELINE_CREATE_CAPTURE_INTERNAL_REPRESENTATIONS_BIT_KHR,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .module = module,
                  .pName = "main",
                  .pSpecializationInfo = &constants},
        .layout = layout_};
    VkPipeline pipeline = VK_NULL_HANDLE;
    check(ANYSHAPE_FUNCTION(vkCreateComputePipelines)(device_, VK_NULL_HANDLE, 1, &info, nullptr,
                                                      &pipeline),
          "compiling a kernel");
    return pipeline;
  }

  VkInstance instance_ = VK_NULL_HANDLE;
  VkDevice device_ = VK_NULL_HANDLE;
  VkPipelineLayout layout_ = VK_NULL_HANDLE;
};

}  // namespace
}  // namespace anyshape::report

int main(int count, char** words) try {
  using namespace anyshape;
  if (count < 2) {
    std::fputs("usage: anyshape-pipelines KERNEL.spv...\n", stderr);
    return 2;
  }
  const report::PipelineCompiler compiler;
  nlohmann::json kernels;
  for (const std::filesystem::path path : std::span(words + 1, words + count)) {
    kernels[path.stem().string()] = compiler.describe(os::map_file(path, ErrorCode::invalid_input));
  }
  fmt::print("{}\n", kernels.dump());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
