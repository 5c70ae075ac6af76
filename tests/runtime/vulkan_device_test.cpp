#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstring>
#include <random>

#include <algorithm>
#include "base/failure_of.h"
#include "runtime/devices/vulkan/checker.h"
#include "runtime/devices/vulkan/matrices.h"
#include "runtime/devices/vulkan/shader.h"
#include "runtime/shaders.h"

namespace anyshape::runtime::vulkan {
namespace {

using ::testing::HasSubstr;

Adapter usable(int index, VkPhysicalDeviceType type) {
  Adapter adapter{.index = index,
                  .properties = {.apiVersion = VK_API_VERSION_1_2, .deviceType = type},
                  .queue_family = 0};
  adapter.properties.deviceName[0] = 'G';
  adapter.features.vulkan12.bufferDeviceAddress = VK_TRUE;
  return adapter;
}

TEST(VulkanAdapter, PrefersDiscreteThenIntegratedThenSoftware) {
  std::vector adapters{usable(0, VK_PHYSICAL_DEVICE_TYPE_CPU),
                       usable(1, VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU),
                       usable(2, VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU)};
  EXPECT_EQ(choose_adapter(adapters, {}).index, 2);
  EXPECT_EQ(choose_adapter(adapters, 0).index, 0);
  adapters[2].features.vulkan12.bufferDeviceAddress = VK_FALSE;
  EXPECT_EQ(choose_adapter(adapters, {}).index, 1);
  EXPECT_EQ(failure_of([&] { choose_adapter(adapters, 2); }),
            "device_unavailable: device 'vulkan:2' (G) lacks the feature bufferDeviceAddress");
  adapters.resize(1);
  EXPECT_EQ(failure_of([&] { choose_adapter(adapters, 1); }),
            "device_unavailable: there is no device 'vulkan:1', only device 'vulkan:0' (G)");
}

TEST(VulkanAdapter, AsksOnlyIntelsDriverForItsNarrowestSubgroups) {
  Adapter adapter = usable(0, VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU);
  VkPhysicalDeviceSubgroupSizeControlPropertiesEXT sizes{
      .minSubgroupSize = 8,
      .maxSubgroupSize = 32,
      .maxComputeWorkgroupSubgroups = 64,
      .requiredSubgroupSizeStages = VK_SHADER_STAGE_COMPUTE_BIT};
  EXPECT_EQ(lanes_to_require(adapter, sizes), 0);
  adapter.properties.vendorID = 0x8086;
  EXPECT_EQ(lanes_to_require(adapter, sizes), 8);
  sizes.maxComputeWorkgroupSubgroups = 8;
  EXPECT_EQ(lanes_to_require(adapter, sizes), 0);
  sizes.minSubgroupSize = 16;
  EXPECT_EQ(lanes_to_require(adapter, sizes), 16);
  sizes.requiredSubgroupSizeStages = 0;
  EXPECT_EQ(lanes_to_require(adapter, sizes), 0);
}

TEST(VulkanShader, LosesTheRoundingModesThatTheDeviceLacks) {
  const auto shader = [](const std::string& capability, const std::string& modes) {
    return assemble(capability + "OpCapability Shader OpEntryPoint GLCompute %main \"main\" " +
                    modes + "OpExecutionMode %main LocalSize 1 1 1");
  };
  const std::string capability = "OpCapability RoundingModeRTE ";
  const std::string single = "OpExecutionMode %main RoundingModeRTE 32 ";
  const auto both = shader(capability, single + "OpExecutionMode %main RoundingModeRTE 64 ");
  Adapter adapter = usable(0, VK_PHYSICAL_DEVICE_TYPE_CPU);
  EXPECT_EQ(adapt_shader(both, adapter), shader("", ""));
  adapter.properties12.shaderRoundingModeRTEFloat32 = VK_TRUE;
  EXPECT_EQ(adapt_shader(both, adapter), shader(capability, single));
  adapter.properties12.shaderRoundingModeRTEFloat64 = VK_TRUE;
  EXPECT_EQ(adapt_shader(both, adapter), both);
}

TEST(VulkanShader, IsRefusedWhereInfinitiesOfAWidthThatItUsesMayBeLost) {
  const auto shader = assemble(
      "OpCapability SignedZeroInfNanPreserve OpEntryPoint GLCompute %main \"main\" "
      "OpExecutionMode %main SignedZeroInfNanPreserve 64");
  Adapter adapter = usable(0, VK_PHYSICAL_DEVICE_TYPE_CPU);
  adapter.properties12.shaderSignedZeroInfNanPreserveFloat32 = VK_TRUE;
  EXPECT_THAT(failure_of([&] { adapt_shader(shader, adapter); }),
              ::testing::ContainsRegex("^unsupported: .*shaderSignedZeroInfNanPreserveFloat64"));
  adapter.properties12.shaderSignedZeroInfNanPreserveFloat64 = VK_TRUE;
  EXPECT_EQ(adapt_shader(shader, adapter), shader);
}

TEST(VulkanShader, NamesTheFeatureThatIsMissing) {
  const Adapter adapter = usable(0, VK_PHYSICAL_DEVICE_TYPE_CPU);
  const auto with = [&](const std::string& capability) {
    return failure_of([&] { adapt_shader(assemble("OpCapability " + capability), adapter); });
  };
  EXPECT_EQ(with("Float64"),
            "unsupported: device 'vulkan:0' (G) lacks the feature shaderFloat64, which the model "
            "needs");
  EXPECT_THAT(with("GroupNonUniformArithmetic"), HasSubstr("subgroupArithmetic"));
  EXPECT_THAT(with("Geometry"), HasSubstr("unsupported: the model needs SPIR-V capability 2"));
  std::vector<uint32_t> cut = assemble("OpCapability Shader");
  cut.pop_back();
  EXPECT_THAT(failure_of([&] { adapt_shader(cut, adapter); }), HasSubstr("invalid_model"));
}

TEST(VulkanAllocator, SharesBlocksAndGivesThemBack) {
  Instance& instance = Instance::get(true);
  const auto allocator = std::make_shared<Allocator>(
      std::make_shared<Context>(instance, choose_adapter(list_adapters(instance), {})),
      Placement::device);
  std::mt19937 random(1);
  std::vector<DeviceMemory> live(5000);
  for (int iteration = 0; iteration < 20'000; ++iteration) {
    live[random() % live.size()] = allocator->allocate(random() % (1U << (random() % 18)));
  }
  EXPECT_LE(allocator->block_count(), 3);
  std::erase_if(live, [](const DeviceMemory& memory) { return memory.owner == nullptr; });
  std::ranges::sort(live, {}, &DeviceMemory::address);
  for (size_t i = 1; i < live.size(); ++i) {
    ASSERT_EQ(live[i].address % 64, 0);
    ASSERT_LE(live[i - 1].address + std::max<size_t>(live[i - 1].size, 1), live[i].address);
  }
  std::ranges::shuffle(live, random);
  live.clear();
  EXPECT_EQ(allocator->block_count(), 0);
  EXPECT_THAT(failure_of([&] { allocator->allocate(size_t{1} << 50U); }),
              HasSubstr("out_of_memory: 1125899906842624 bytes are needed in one block"));
  instance.raise_reports();
}

std::string verdict(const std::vector<Command>& commands) {
  return failure_of([&] { CommandChecker().read(commands); });
}

TEST(CommandChecker, KeepsTheHostFromArgumentsThatAreStillInUse) {
  Dispatch dispatch{.header = {.fault_address = 0x100}, .spilled_bytes = 200};
  const uint64_t block = 0x1000;
  std::memcpy(dispatch.arguments.data(), &block, sizeof block);
  const HostAccess write{{block + 199, block + 200, true}};
  EXPECT_THAT(verdict({write, dispatch, write}), HasSubstr("no wait after dispatch 0 reads"));
  EXPECT_EQ(verdict({write, dispatch, Wait(), write}), "no failure");
  Dispatch later = dispatch;
  ++later.sequence;
  EXPECT_THAT(verdict({dispatch, later}), HasSubstr("dispatch 0 writes [0x100, 0x118)"));
}

TEST(CommandChecker, ReadsABarriersMasks) {
  const Dispatch dispatch{.accesses = {{0x100, 0x200, true}}};
  const Copy copy{{0x1000}, {0x1FF}, 8};
  const Barrier right{VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_ACCESS_SHADER_WRITE_BIT,
                      VK_PIPELINE_STAGE_TRANSFER_BIT,
                      VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT};
  EXPECT_EQ(verdict({dispatch, right, copy}), "no failure");
  for (const auto mask :
       {&Barrier::from_stages, &Barrier::from_access, &Barrier::to_stages, &Barrier::to_access}) {
    Barrier wrong = right;
    wrong.*mask = 0;
    EXPECT_THAT(verdict({dispatch, wrong, copy}), HasSubstr("no barrier"));
  }
}

}  // namespace
}  // namespace anyshape::runtime::vulkan
