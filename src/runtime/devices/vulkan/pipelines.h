#pragma once

#include <map>
#include <mutex>
#include <span>
#include <string>

#include "module/program.h"
#include "runtime/devices/vulkan/context.h"

namespace anyshape::runtime::vulkan {

/// `words` have been adapted to the device.
Owned<VkPipeline> make_pipeline(Context& context, std::span<const uint32_t> words,
                                const char* entry_point, VkPipelineLayout layout,
                                VkPipelineCache cache = VK_NULL_HANDLE,
                                const VkSpecializationInfo* constants = nullptr);

/// The pipelines of a Program's kernels, each made when it is first wanted. Any number of threads
/// may use it.
class Pipelines {
 public:
  /// Throws an `unsupported` error if the device lacks a feature that a kernel needs.
  Pipelines(Context& context, const module::Program& program);

  VkPipelineLayout layout() const { return *layout_; }
  const module::ArgumentLayout& arguments(int kernel) const { return kernels_[kernel].arguments; }

  /// Workgroup memory whose size depends on the run is rounded up to a power of two, so that a
  /// kernel has only a few pipelines.
  VkPipeline get(int kernel, int64_t workgroup_bytes);

  /// Writes the driver's cache to the disk cache, if it has gained a pipeline.
  void save();

 private:
  struct Kernel {
    module::ArgumentLayout arguments;
    std::vector<uint32_t> words;
    bool is_sized = false;
    std::map<uint32_t, Owned<VkPipeline>> pipelines;  ///< By words of workgroup memory.
  };

  Owned<VkPipeline> make(const Kernel& kernel, uint32_t workgroup_words);

  Context& context_;
  std::string cache_folder_;
  std::string cache_key_;
  Owned<VkPipelineLayout> layout_;
  Owned<VkPipelineCache> cache_;
  std::vector<Kernel> kernels_;
  std::mutex mutex_;
  size_t saved_bytes_ = 0;
  bool has_grown_ = false;
};

}  // namespace anyshape::runtime::vulkan
