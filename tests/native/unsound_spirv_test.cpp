// SPIR-V that the validator of SPIRV-Tools accepts, but that cannot be translated.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <spirv-tools/libspirv.hpp>

#include "base/failure_of.h"
#include "native/finalize/finalize.h"

namespace anyshape::native {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

struct Parts {
  std::string decorations;
  std::string declarations;
  std::string body;
  std::string functions;
};

std::string outcome_of(const Parts& parts) {
  const std::string text = R"(
    OpCapability Shader
    OpCapability Float16
    OpCapability GroupNonUniformArithmetic
    OpCapability GroupNonUniformBallot
    OpCapability GroupNonUniformShuffle
    OpCapability GroupNonUniformVote
    OpMemoryModel Logical GLSL450
    OpEntryPoint GLCompute %main "main"
    OpExecutionMode %main LocalSize 1 1 1
    )" + parts.decorations +
                           R"(
    %void = OpTypeVoid
    %procedure = OpTypeFunction %void
    %uint = OpTypeInt 32 0
    %float = OpTypeFloat 32
    %pair = OpTypeVector %uint 2
    %one = OpConstant %uint 1
    %half = OpConstant %float 0.5
    %ones = OpConstantComposite %pair %one %one
    )" + parts.declarations +
                           R"(
    %main = OpFunction %void None %procedure
    %start = OpLabel
    )" + parts.body + R"(
    OpReturn
    OpFunctionEnd
    )" + parts.functions;
  PortableKernel kernel{"shader"};
  if (!spvtools::SpirvTools(SPV_ENV_VULKAN_1_1).Assemble(text, &kernel.words)) return "no assembly";
  return failure_of([&] { finalize({&kernel, 1}, target::parse_target("x86-64-v2")); });
}

TEST(UnsoundSpirv, AnOperationOnConstantsIsCheckedAsCodeIs) {
  const auto computing = [](const std::string& operation) {
    return outcome_of({.declarations = "%result = OpSpecConstantOp " + operation});
  };
  EXPECT_EQ(computing("%uint CompositeExtract %ones 1"), "no failure");
  for (const char* operation :
       {"%uint CompositeExtract %one 0 0", "%uint IAdd %one %half",
        "%pair VectorShuffle %ones %ones 0", "%uint Select %half %one %ones", "%void Not %one"}) {
    EXPECT_THAT(computing(operation), StartsWith("invalid_model")) << operation;
  }
}

TEST(UnsoundSpirv, ASubgroupInstructionHasItsTypesChecked) {
  const auto computing = [](const std::string& operation) {
    return outcome_of({.declarations = R"(
      %bool = OpTypeBool
      %f16 = OpTypeFloat 16
      %narrow = OpConstant %f16 2
      %pointer = OpTypePointer Private %uint
      %variable = OpVariable %pointer Private
      %subgroup = OpConstant %uint 3)",
                       .body = "%result = OpGroupNonUniform" + operation});
  };
  EXPECT_EQ(computing("IAdd %pair %subgroup Reduce %ones"), "no failure");
  EXPECT_EQ(computing("FAdd %f16 %subgroup Reduce %narrow"), "no failure");
  EXPECT_THAT(computing("IAdd %f16 %subgroup Reduce %narrow"), StartsWith("invalid_model"));
  EXPECT_EQ(computing("Shuffle %float %subgroup %half %one"), "no failure");
  for (const char* operation :
       {"IAdd %uint %subgroup Reduce %variable", "IAdd %pair %subgroup Reduce %one",
        "IAdd %float %subgroup Reduce %half", "FMax %uint %subgroup Reduce %one",
        "LogicalOr %uint %subgroup Reduce %one", "Shuffle %uint %subgroup %one %half",
        "Shuffle %float %subgroup %one %one", "Any %bool %subgroup %half", "Elect %pair %subgroup",
        "AllEqual %bool %subgroup %variable", "Ballot %uint %subgroup %one",
        "BallotFindLSB %uint %subgroup %ones"}) {
    EXPECT_THAT(computing(operation), StartsWith("invalid_model")) << operation;
  }
}

TEST(UnsoundSpirv, DeepCallsAreRefusedBeforeTheyAreFollowed) {
  constexpr int depth = 200;
  Parts parts{.body = "%call = OpFunctionCall %void %f0"};
  for (int level = 0; level <= depth; ++level) {
    parts.functions += fmt::format(
        "%f{0} = OpFunction %void None %procedure %start{0} = OpLabel {1} OpReturn OpFunctionEnd\n",
        level,
        level < depth ? fmt::format("%c{} = OpFunctionCall %void %f{}", level, level + 1) : "");
  }
  EXPECT_THAT(outcome_of(parts), AllOf(StartsWith("unsupported"), HasSubstr("OpFunctionCall")));
  EXPECT_THAT(outcome_of(parts), HasSubstr("too large once its calls are inlined"));
}

TEST(UnsoundSpirv, DeepTypesAreRefused) {
  Parts parts{.declarations = "%a0 = OpTypeArray %uint %one\n"};
  for (int level = 0; level < 300; ++level) {
    parts.declarations += fmt::format("%a{} = OpTypeArray %a{} %one\n", level + 1, level);
  }
  EXPECT_THAT(outcome_of(parts), HasSubstr("it is nested too deeply"));
}

}  // namespace
}  // namespace anyshape::native
