#include "target/target.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/failure_of.h"

namespace anyshape::target {
namespace {

std::string parts(std::string_view name) {
  const Target target = parse_target(name);
  EXPECT_EQ(target.name, name);
  return fmt::format("{}|{}|{}|{}", target.triple, target.processor, target.generation,
                     target.is_finalized);
}

TEST(Target, ANameIsParsedIntoItsParts) {
  EXPECT_EQ(parts("sm_86"), "nvptx64-nvidia-cuda|sm_86|86|true");
  EXPECT_EQ(parts("sm_120"), "nvptx64-nvidia-cuda|sm_120|120|true");
  EXPECT_EQ(parts("gfx90a"), "amdgcn-amd-amdhsa|gfx90a|2314|true");
  EXPECT_EQ(parts("x86-64-v3"), "x86_64-unknown-linux-gnu|x86-64-v3|0|false");
  EXPECT_EQ(parts("spirv-x86-64-v3"), "x86_64-unknown-linux-gnu|x86-64-v3|0|true");
}

TEST(Target, ThePortableTargetHasNoMachine) {
  EXPECT_EQ(parts("spirv"), "||0|false");
  EXPECT_THAT(failure_of([] { finalized_for(parse_target("spirv")); }),
              testing::StartsWith("unsupported"));
}

TEST(Target, MatricesAreAMember) {
  const Target target = parse_target("spirv-matrix-16x8x32-64");
  EXPECT_EQ(target.matrices, (MatrixShape{16, 8, 32, 64}));
  EXPECT_EQ(target.machine.subgroup_size, 64);
  EXPECT_EQ(parse_target("spirv").matrices, std::nullopt);
}

bool runs(std::string_view code, std::string_view device) {
  return runs_on(parse_target(code), parse_target(device));
}

TEST(Target, CodeRunsWhereAllItsFeaturesAre) {
  EXPECT_TRUE(runs("x86-64-v2", "x86-64-v4-vnni"));
  EXPECT_TRUE(runs("spirv-x86-64-v3", "x86-64-v3"));
  EXPECT_FALSE(runs("x86-64-v4-vnni", "x86-64-v4"));
  EXPECT_FALSE(runs("x86-64-v3-vnni", "x86-64-v4-vnni"));
  Target both = parse_target("x86-64-v4-vnni");
  both.machine.features.insert("avxvnni");
  EXPECT_TRUE(runs_on(parse_target("x86-64-v3-vnni"), both));
  EXPECT_FALSE(runs("aarch64", "x86-64-v3"));
  EXPECT_TRUE(runs("sm_86", "sm_120"));
  EXPECT_FALSE(runs("sm_120", "sm_86"));
  EXPECT_FALSE(runs("gfx90a", "gfx942"));
  EXPECT_TRUE(runs("spirv-sm_80", "sm_90"));
  EXPECT_TRUE(runs("sm_75", "spirv-sm_90"));
  EXPECT_FALSE(runs("sm_80", "spirv-sm_90"));
  EXPECT_TRUE(runs("spirv", "spirv-matrix-16x16x16-32"));
  EXPECT_FALSE(runs("spirv-matrix-16x16x16-32", "spirv"));
  EXPECT_FALSE(runs("spirv-matrix-16x16x16-32", "spirv-matrix-16x16x16-64"));
}

TEST(Target, CpuStandsForNoTargetThatIsOnlyTakenByName) {
  for (const Target& target : host_architecture_targets()) {
    EXPECT_THAT(target.name,
                testing::AnyOf("x86-64-v4-vnni", "x86-64-v4", "x86-64-v3", "x86-64-v2", "aarch64"));
  }
}

TEST(Target, EachHasOneSpelling) {
  for (const char* name :
       {"", "sm_", "sm_090", "sm_-90", "sm_90 ", "sm_70", "sm_99999999999", "SM_90", "gfx", "gfx9",
        "gfx90A", "gfx0942", "gfx942:xnack-", "spirv-", "spirv-spirv", "spirv-sm_75"}) {
    EXPECT_THAT(failure_of([&] { parse_target(name); }),
                testing::StartsWith(fmt::format("unsupported: target '{}'", name)));
  }
}

}  // namespace
}  // namespace anyshape::target
