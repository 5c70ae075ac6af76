#include "runtime/devices/vulkan/shader.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "module/arguments.h"
#include "module/spirv_image.h"
#include "runtime/devices/spirv_reader.h"

namespace anyshape::runtime::vulkan {
namespace {

struct Capability {
  uint32_t number;
  std::string_view feature;
  VkBool32 is_offered;
};

// Without those that every usable device has.
std::vector<Capability> capabilities_of(const Adapter& adapter) {
  const auto& [core, v11, v12] = adapter.features;
  const auto subgroup = [&](VkSubgroupFeatureFlags operations) -> VkBool32 {
    return (adapter.properties11.subgroupSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0 &&
           (adapter.properties11.subgroupSupportedOperations & operations) != 0;
  };
  return {
      {SpvCapabilityInt64, "shaderInt64", core.shaderInt64},
      {SpvCapabilityInt16, "shaderInt16", core.shaderInt16},
      {SpvCapabilityInt8, "shaderInt8", v12.shaderInt8},
      {SpvCapabilityFloat64, "shaderFloat64", core.shaderFloat64},
      {SpvCapabilityFloat16, "shaderFloat16", v12.shaderFloat16},
      {SpvCapabilityInt64Atomics, "shaderBufferInt64Atomics", v12.shaderBufferInt64Atomics},
      {SpvCapabilityStorageBuffer16BitAccess, "storageBuffer16BitAccess",
       v11.storageBuffer16BitAccess},
      {SpvCapabilityStorageBuffer8BitAccess, "storageBuffer8BitAccess",
       v12.storageBuffer8BitAccess},
      {SpvCapabilityStoragePushConstant16, "storagePushConstant16", v11.storagePushConstant16},
      {SpvCapabilityStoragePushConstant8, "storagePushConstant8", v12.storagePushConstant8},
      {SpvCapabilityVulkanMemoryModel, "vulkanMemoryModel", v12.vulkanMemoryModel},
      {SpvCapabilityVulkanMemoryModelDeviceScope, "vulkanMemoryModelDeviceScope",
       v12.vulkanMemoryModelDeviceScope},
      {SpvCapabilityGroupNonUniform, "subgroupBasic", subgroup(VK_SUBGROUP_FEATURE_BASIC_BIT)},
      {SpvCapabilityGroupNonUniformVote, "subgroupVote", subgroup(VK_SUBGROUP_FEATURE_VOTE_BIT)},
      {SpvCapabilityGroupNonUniformArithmetic, "subgroupArithmetic",
       subgroup(VK_SUBGROUP_FEATURE_ARITHMETIC_BIT)},
      {SpvCapabilityGroupNonUniformBallot, "subgroupBallot",
       subgroup(VK_SUBGROUP_FEATURE_BALLOT_BIT)},
      {SpvCapabilityGroupNonUniformShuffle, "subgroupShuffle",
       subgroup(VK_SUBGROUP_FEATURE_SHUFFLE_BIT)},
      {SpvCapabilityGroupNonUniformShuffleRelative, "subgroupShuffleRelative",
       subgroup(VK_SUBGROUP_FEATURE_SHUFFLE_RELATIVE_BIT)},
      {SpvCapabilityGroupNonUniformClustered, "subgroupClustered",
       subgroup(VK_SUBGROUP_FEATURE_CLUSTERED_BIT)},
      {SpvCapabilityGroupNonUniformQuad, "subgroupQuad", subgroup(VK_SUBGROUP_FEATURE_QUAD_BIT)},
      {SpvCapabilityDotProduct, "shaderIntegerDotProduct",
       adapter.has_dot_products ? VK_TRUE : VK_FALSE},
      {target::matrix_capability, "cooperativeMatrix", adapter.matrices ? VK_TRUE : VK_FALSE},
  };
}

void require(uint32_t number, const Adapter& adapter) {
  if (number == SpvCapabilityShader || number == SpvCapabilityMatrix ||
      number == SpvCapabilityPhysicalStorageBufferAddresses) {
    return;
  }
  // One feature grants all forms of the operands.
  if (number >= SpvCapabilityDotProductInputAll && number < SpvCapabilityDotProduct)
    number = SpvCapabilityDotProduct;
  const std::vector<Capability> known = capabilities_of(adapter);
  const auto found = std::ranges::find(known, number, &Capability::number);
  if (found == known.end()) {
    fail(ErrorCode::unsupported, "the model needs SPIR-V capability {}, unknown to this release",
         number);
  }
  if (found->is_offered == VK_FALSE) {
    fail(ErrorCode::unsupported, "{} lacks the feature {}, which the model needs", adapter.title(),
         found->feature);
  }
}

struct FloatControl {
  uint32_t mode;
  uint32_t capability;
  std::array<VkBool32, 3> is_offered;  // For 16, 32 and 64 bits.
  bool is_used = false;
};

std::vector<FloatControl> float_controls_of(const VkPhysicalDeviceVulkan12Properties& offer) {
  return {
      {SpvExecutionModeSignedZeroInfNanPreserve,
       SpvCapabilitySignedZeroInfNanPreserve,
       {offer.shaderSignedZeroInfNanPreserveFloat16, offer.shaderSignedZeroInfNanPreserveFloat32,
        offer.shaderSignedZeroInfNanPreserveFloat64}},
      {SpvExecutionModeDenormPreserve,
       SpvCapabilityDenormPreserve,
       {offer.shaderDenormPreserveFloat16, offer.shaderDenormPreserveFloat32,
        offer.shaderDenormPreserveFloat64}},
      {SpvExecutionModeRoundingModeRTE,
       SpvCapabilityRoundingModeRTE,
       {offer.shaderRoundingModeRTEFloat16, offer.shaderRoundingModeRTEFloat32,
        offer.shaderRoundingModeRTEFloat64}}};
}

}  // namespace

std::vector<std::string> feature_names(const Adapter& adapter) {
  std::vector<std::string> names;
  for (const Capability& capability : capabilities_of(adapter)) {
    if (capability.is_offered != VK_FALSE) names.emplace_back(capability.feature);
  }
  return names;
}

std::vector<uint32_t> adapt_shader(std::span<const uint32_t> words, const Adapter& adapter) {
  std::vector<FloatControl> controls = float_controls_of(adapter.properties12);
  std::vector<SpirvInstruction> modes_kept;
  for (const SpirvInstruction& instruction : instructions_of(words)) {
    if (instruction.is(SpvOpExecutionMode, 4)) {
      const auto control = std::ranges::find(controls, instruction.words[2], &FloatControl::mode);
      if (control != controls.end()) {
        const size_t width = std::min<size_t>(instruction.words[3] / 32, 2);
        if (control->is_offered[width] == VK_FALSE) {
          if (control->mode != SpvExecutionModeSignedZeroInfNanPreserve) continue;
          // Any float input may hold a mask of −infinity, so no kernel on floats is safe.
          fail(ErrorCode::unsupported,
               "{} may lose infinities and NaN, which would break masks: it lacks the property "
               "shaderSignedZeroInfNanPreserveFloat{}. Update its driver, or choose another device",
               adapter.title(), instruction.words[3]);
        }
        control->is_used = true;
      }
    }
    modes_kept.push_back(instruction);
  }
  std::vector<uint32_t> adapted(words.begin(), words.begin() + module::spirv_header_words);
  for (const SpirvInstruction& instruction : modes_kept) {
    if (instruction.is(SpvOpCapability, 2)) {
      const auto control =
          std::ranges::find(controls, instruction.words[1], &FloatControl::capability);
      if (control == controls.end()) {
        require(instruction.words[1], adapter);
      } else if (!control->is_used) {
        continue;
      }
    }
    adapted.insert(adapted.end(), instruction.words.begin(), instruction.words.end());
  }
  return adapted;
}

bool has_sized_workgroup_memory(std::span<const uint32_t> words) {
  return std::ranges::any_of(instructions_of(words), [](const SpirvInstruction& instruction) {
    return instruction.is(SpvOpDecorate, 4) && instruction.words[2] == SpvDecorationSpecId &&
           instruction.words[3] == module::workgroup_words_constant;
  });
}

}  // namespace anyshape::runtime::vulkan
