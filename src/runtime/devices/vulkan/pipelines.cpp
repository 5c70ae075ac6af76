#include "runtime/devices/vulkan/pipelines.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/fingerprint.h"
#include "module/spirv_image.h"
#include "runtime/devices/spirv_reader.h"
#include "runtime/devices/vulkan/lower_dot_products.h"
#include "runtime/devices/vulkan/lower_int64.h"
#include "runtime/devices/vulkan/shader.h"
#include "runtime/load/cache.h"

namespace anyshape::runtime::vulkan {

Owned<VkPipeline> make_pipeline(Context& context, std::span<const uint32_t> words,
                                const char* entry_point, VkPipelineLayout layout,
                                VkPipelineCache cache, const VkSpecializationInfo* constants) {
  const Api& api = context.api;
  const auto shader =
      context.make(api.vkCreateShaderModule, api.vkDestroyShaderModule,
                   VkShaderModuleCreateInfo{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                            .codeSize = words.size_bytes(),
                                            .pCode = words.data()},
                   "reading a kernel");
  // A driver may crash on a shader that the layer has just refused.
  context.instance.raise_reports();
  // Full subgroups have the size that is asked for, or else the one that the device reports.
  const bool needs_lanes = has_matrices(words);
  const VkPipelineShaderStageCreateFlags flags =
      needs_lanes ? VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT : 0;
  const VkPipelineShaderStageRequiredSubgroupSizeCreateInfoEXT lanes{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO_EXT,
      .requiredSubgroupSize = context.adapter.required_lanes};
  const VkComputePipelineCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .pNext = needs_lanes && lanes.requiredSubgroupSize != 0 ? &lanes : nullptr,
                .flags = flags,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = *shader,
                .pName = entry_point,
                .pSpecializationInfo = constants},
      .layout = layout};
  const auto create = [&](VkDevice device, auto... rest) {
    return api.vkCreateComputePipelines(device, cache, 1, rest...);
  };
  return context.make(create, api.vkDestroyPipeline, info, "compiling a kernel");
}

Pipelines::Pipelines(Context& context, const module::Program& program)
    : context_(context),
      cache_folder_(default_cache_folder()),
      cache_key_(fingerprint_list({context.adapter.identity(), fingerprint(program.image)})) {
  context.require_usable();
  for (const module::KernelEntry& entry : program.kernels) {
    std::vector<uint32_t> words = module::read_shader(program.image, entry.symbol);
    if (!context.adapter.has_dot_products) words = lower_dot_products(words);
    if (context.adapter.features.core.shaderInt64 == VK_FALSE) words = lower_int64(words);
    words = adapt_shader(words, context.adapter);
    const bool is_sized = has_sized_workgroup_memory(words);
    kernels_.push_back({entry.arguments, std::move(words), is_sized});
  }
  const Api& api = context.api;
  const VkPushConstantRange constants{VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                      module::most_push_constant_bytes};
  layout_ = context.make(
      api.vkCreatePipelineLayout, api.vkDestroyPipelineLayout,
      VkPipelineLayoutCreateInfo{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                 .pushConstantRangeCount = 1,
                                 .pPushConstantRanges = &constants},
      "loading kernels");
  const std::string saved = load_pipelines(cache_folder_, cache_key_);
  saved_bytes_ = saved.size();
  cache_ =
      context.make(api.vkCreatePipelineCache, api.vkDestroyPipelineCache,
                   VkPipelineCacheCreateInfo{.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                             .initialDataSize = saved.size(),
                                             .pInitialData = saved.data()},
                   "loading kernels");
}

VkPipeline Pipelines::get(int kernel, int64_t workgroup_bytes) {
  constexpr uint64_t least_bytes = 1024;
  const uint64_t most_bytes = context_.adapter.properties.limits.maxComputeSharedMemorySize;
  Kernel& chosen = kernels_[kernel];
  const uint64_t bytes =
      std::clamp<uint64_t>(std::bit_ceil<uint64_t>(workgroup_bytes), least_bytes, most_bytes);
  const uint32_t words = chosen.is_sized ? bytes / sizeof(uint32_t) : 0;
  const std::lock_guard lock(mutex_);
  Owned<VkPipeline>& pipeline = chosen.pipelines[words];
  if (*pipeline == VK_NULL_HANDLE) {
    pipeline = make(chosen, words);
    has_grown_ = true;
  }
  return *pipeline;
}

Owned<VkPipeline> Pipelines::make(const Kernel& kernel, uint32_t workgroup_words) {
  const VkSpecializationMapEntry entry{module::workgroup_words_constant, 0, sizeof workgroup_words};
  const VkSpecializationInfo constants{1, &entry, sizeof workgroup_words, &workgroup_words};
  return make_pipeline(context_, kernel.words, "main", *layout_, *cache_,
                       kernel.is_sized ? &constants : nullptr);
}

void Pipelines::save() {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(has_grown_, false)) return;
  const auto get_data = [&](size_t& bytes, char* data) {
    return context_.api.vkGetPipelineCacheData(context_.device(), *cache_, &bytes, data) ==
           VK_SUCCESS;
  };
  size_t bytes = 0;
  // Pipelines that came from the cache leave its size as it was.
  if (!get_data(bytes, nullptr) || bytes <= saved_bytes_) return;
  std::string data(bytes, '\0');
  if (!get_data(bytes, data.data())) return;
  data.resize(bytes);
  store_pipelines(cache_folder_, cache_key_, data);
  saved_bytes_ = bytes;
}

}  // namespace anyshape::runtime::vulkan
