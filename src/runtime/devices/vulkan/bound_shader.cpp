#include "runtime/devices/vulkan/bound_shader.h"

#include <algorithm>

#include "base/align.h"
#include "base/error.h"
#include "runtime/devices/vulkan/pipelines.h"
#include "runtime/devices/vulkan/shader.h"
#include "runtime/devices/vulkan/submitter.h"

namespace anyshape::runtime::vulkan {
namespace {

constexpr std::string_view loading = "loading a shader";
constexpr std::string_view binding = "binding a shader's buffers";

VkDescriptorType type_of(const ShaderInterface::Buffer& buffer) {
  return buffer.is_uniform ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
}

class BoundShader final : public LoadedShader {
 public:
  BoundShader(std::shared_ptr<Context> context, std::shared_ptr<Allocator> allocator,
              std::span<const uint32_t> words, ShaderInterface interface)
      : context_(std::move(context)),
        allocator_(std::move(allocator)),
        api_(context_->api),
        limits_(context_->adapter.properties.limits),
        interface_(std::move(interface)),
        constant_bytes_(align_up<uint64_t>(interface_.push_constant_bytes, sizeof(uint32_t))) {
    context_->require_usable();
    constexpr uint32_t newest_version = 0x00010500;
    if (words[1] > newest_version) {
      fail(ErrorCode::unsupported,
           "Vulkan devices take SPIR-V up to version 1.5; compile the shader for Vulkan 1.2");
    }
    require_within_limits();
    make_layout();
    pipeline_ = make_pipeline(*context_, adapt_shader(words, context_->adapter),
                              interface_.entry_point.c_str(), *layout_);
    context_->instance.raise_reports();
  }

  void run(std::span<const module::BufferArgument> buffers, std::array<uint32_t, 3> grid,
           std::span<const std::byte> push_constants) override {
    context_->require_usable();
    for (size_t axis = 0; axis < grid.size(); ++axis) {
      require(grid[axis], limits_.maxComputeWorkGroupCount[axis], "workgroups on one axis");
    }
    std::vector<std::byte> constants(push_constants.begin(), push_constants.end());
    constants.resize(constant_bytes_);
    const Sets sets = bind(buffers);
    Submitter submitter(*context_, *layout_);
    submitter.submit([&](VkCommandBuffer commands) { encode(commands, sets, grid, constants); });
    submitter.wait();
    context_->instance.raise_reports();
  }

 private:
  struct Sets {
    Owned<VkDescriptorPool> pool;
    std::vector<VkDescriptorSet> handles;
  };

  void require(uint64_t needed, uint64_t most, std::string_view what) const {
    if (needed <= most) return;
    fail(ErrorCode::unsupported, "the shader needs {} {}, but {} allows {}", needed, what,
         context_->adapter.title(), most);
  }

  void require_within_limits() const {
    uint64_t threads = 1;
    for (size_t axis = 0; axis < interface_.threads.size(); ++axis) {
      require(interface_.threads[axis], limits_.maxComputeWorkGroupSize[axis],
              "threads on one axis");
      threads *= interface_.threads[axis];
    }
    if (threads == 0) fail(ErrorCode::invalid_model, "the shader's workgroup has no threads");
    require(threads, limits_.maxComputeWorkGroupInvocations, "threads in a workgroup");
    require(interface_.workgroup_bytes, limits_.maxComputeSharedMemorySize,
            "bytes of workgroup memory");
    require(constant_bytes_, limits_.maxPushConstantsSize, "bytes of push constants");
    const size_t uniforms =
        std::ranges::count(interface_.buffers, true, &ShaderInterface::Buffer::is_uniform);
    require(uniforms, limits_.maxPerStageDescriptorUniformBuffers, "uniform buffers");
    require(interface_.buffers.size() - uniforms, limits_.maxPerStageDescriptorStorageBuffers,
            "storage buffers");
    // Drivers keep a table up to the highest binding, and Vulkan states no limit for it.
    constexpr uint64_t most_bindings = 1U << 16U;
    for (const ShaderInterface::Buffer& buffer : interface_.buffers) {
      require(buffer.set + uint64_t{1}, limits_.maxBoundDescriptorSets, "descriptor sets");
      require(buffer.binding + uint64_t{1}, most_bindings, "bindings in a set");
      if (!buffer.is_uniform) continue;
      require(buffer.least_bytes, limits_.maxUniformBufferRange, "bytes in a uniform buffer");
    }
  }

  // A set that the shader skips is empty.
  void make_layout() {
    std::vector<std::vector<VkDescriptorSetLayoutBinding>> sets;
    for (const ShaderInterface::Buffer& buffer : interface_.buffers) {
      sets.resize(buffer.set + 1);
      sets.back().push_back({buffer.binding, type_of(buffer), 1, VK_SHADER_STAGE_COMPUTE_BIT});
    }
    for (const auto& set : sets) {
      const VkDescriptorSetLayoutCreateInfo info{
          .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
          .bindingCount = static_cast<uint32_t>(set.size()),
          .pBindings = set.data()};
      owned_set_layouts_.push_back(context_->make(
          api_.vkCreateDescriptorSetLayout, api_.vkDestroyDescriptorSetLayout, info, loading));
      set_layouts_.push_back(*owned_set_layouts_.back());
    }
    const VkPushConstantRange constants{VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                        static_cast<uint32_t>(constant_bytes_)};
    const VkPipelineLayoutCreateInfo info{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                          .setLayoutCount = static_cast<uint32_t>(sets.size()),
                                          .pSetLayouts = set_layouts_.data(),
                                          .pushConstantRangeCount = constant_bytes_ == 0 ? 0U : 1U,
                                          .pPushConstantRanges = &constants};
    layout_ =
        context_->make(api_.vkCreatePipelineLayout, api_.vkDestroyPipelineLayout, info, loading);
  }

  VkDescriptorBufferInfo range_of(const ShaderInterface::Buffer& buffer,
                                  const module::BufferArgument& given) const {
    const Place place = allocator_->find(given.address, given.bytes);
    const uint64_t alignment = buffer.is_uniform ? limits_.minUniformBufferOffsetAlignment
                                                 : limits_.minStorageBufferOffsetAlignment;
    if (place.offset % alignment != 0) {
      fail(ErrorCode::unsupported, "{} binds buffers only at multiples of {} bytes",
           context_->adapter.title(), alignment);
    }
    if (buffer.is_uniform) {
      return {place.buffer, place.offset,
              std::min<uint64_t>(given.bytes, limits_.maxUniformBufferRange)};
    }
    require(given.bytes, limits_.maxStorageBufferRange, "bytes in a storage buffer");
    return {place.buffer, place.offset, given.bytes};
  }

  Sets bind(std::span<const module::BufferArgument> buffers) const {
    if (buffers.empty()) return {};
    const auto count = static_cast<uint32_t>(buffers.size());
    const auto set_count = static_cast<uint32_t>(set_layouts_.size());
    const std::array<VkDescriptorPoolSize, 2> sizes{
        {{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, count}, {VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, count}}};
    const VkDescriptorPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                          .maxSets = set_count,
                                          .poolSizeCount = sizes.size(),
                                          .pPoolSizes = sizes.data()};
    Sets sets{
        context_->make(api_.vkCreateDescriptorPool, api_.vkDestroyDescriptorPool, pool, binding),
        std::vector<VkDescriptorSet>(set_count)};
    const VkDescriptorSetAllocateInfo info{VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, nullptr,
                                           *sets.pool, set_count, set_layouts_.data()};
    context_->check(api_.vkAllocateDescriptorSets(context_->device(), &info, sets.handles.data()),
                    binding);
    for (size_t i = 0; i < buffers.size(); ++i) {
      const ShaderInterface::Buffer& buffer = interface_.buffers[i];
      const VkDescriptorBufferInfo range = range_of(buffer, buffers[i]);
      const VkWriteDescriptorSet write{.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                       .dstSet = sets.handles[buffer.set],
                                       .dstBinding = buffer.binding,
                                       .descriptorCount = 1,
                                       .descriptorType = type_of(buffer),
                                       .pBufferInfo = &range};
      api_.vkUpdateDescriptorSets(context_->device(), 1, &write, 0, nullptr);
    }
    return sets;
  }

  void encode(VkCommandBuffer commands, const Sets& sets, std::array<uint32_t, 3> grid,
              std::span<const std::byte> constants) const {
    // The shader may reach any memory by its address.
    const auto order_all_memory = [&] {
      const VkMemoryBarrier all{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr,
                                VK_ACCESS_MEMORY_WRITE_BIT,
                                VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
      constexpr VkPipelineStageFlags stages =
          VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
      api_.vkCmdPipelineBarrier(commands, stages, stages | VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &all,
                                0, nullptr, 0, nullptr);
    };
    order_all_memory();
    api_.vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, *pipeline_);
    if (!sets.handles.empty()) {
      api_.vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, *layout_, 0,
                                   sets.handles.size(), sets.handles.data(), 0, nullptr);
    }
    if (!constants.empty()) {
      api_.vkCmdPushConstants(commands, *layout_, VK_SHADER_STAGE_COMPUTE_BIT, 0, constants.size(),
                              constants.data());
    }
    api_.vkCmdDispatch(commands, grid[0], grid[1], grid[2]);
    order_all_memory();
  }

  std::shared_ptr<Context> context_;
  std::shared_ptr<Allocator> allocator_;
  const Api& api_;
  const VkPhysicalDeviceLimits& limits_;
  ShaderInterface interface_;
  uint64_t constant_bytes_;
  std::vector<Owned<VkDescriptorSetLayout>> owned_set_layouts_;
  std::vector<VkDescriptorSetLayout> set_layouts_;
  Owned<VkPipelineLayout> layout_;
  Owned<VkPipeline> pipeline_;
};

}  // namespace

std::unique_ptr<LoadedShader> make_bound_shader(std::shared_ptr<Context> context,
                                                std::shared_ptr<Allocator> allocator,
                                                std::span<const uint32_t> words,
                                                const ShaderInterface& interface) {
  return std::make_unique<BoundShader>(std::move(context), std::move(allocator), words, interface);
}

}  // namespace anyshape::runtime::vulkan
