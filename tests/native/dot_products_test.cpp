#include <gmock/gmock.h>

#include "assembled.h"

namespace anyshape::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Stores %result, which `instructions` compute from the three input words %a, %b and %c.
native::PortableKernel computing(const std::string& instructions) {
  std::string body;
  for (int word = 0; word < 3; ++word) {
    body += fmt::format(
        "%at{0} = OpAccessChain %to_word %in %0_ %{0}_\n%{1} = OpLoad %uint %at{0} Aligned 4\n",
        word, "abc"[word]);
  }
  return assembled(body + instructions + R"(
    %place = OpAccessChain %to_word %out %0_ %0_
    OpStore %place %result Aligned 4)",
                   1);
}

// The bytes are 1, 2, −3 or 253, 4; and 5, −6 or 250, 7, 8.
constexpr uint32_t first = 0x04FD0201;
constexpr uint32_t second = 0x0807FA05;

std::vector<uint32_t> result_of(const std::string& instruction, uint32_t addend = 0) {
  const std::string line = fmt::format("%result = {} PackedVectorFormat4x8Bit", instruction);
  return run_as_ptx(computing(line), {first, second, addend}, 1).words;
}

TEST(DotProducts, TakeBytesWithEitherSign) {
  EXPECT_THAT(result_of("OpSDot %uint %a %b"), ElementsAre(5 - 12 - 21 + 32));
  EXPECT_THAT(result_of("OpUDot %uint %a %b"), ElementsAre(5 + 500 + 1771 + 32));
  EXPECT_THAT(result_of("OpSUDot %uint %a %b"), ElementsAre(5 + 500 - 21 + 32));
}

TEST(DotProducts, SaturateTheirAccumulators) {
  EXPECT_THAT(result_of("OpSDotAccSat %uint %a %b %c", 10), ElementsAre(14));
  EXPECT_THAT(result_of("OpSDotAccSat %uint %a %b %c", INT32_MAX - 1), ElementsAre(INT32_MAX));
  EXPECT_THAT(result_of("OpUDotAccSat %uint %a %b %c", UINT32_MAX - 1), ElementsAre(UINT32_MAX));
  EXPECT_THAT(result_of("OpSUDotAccSat %uint %a %b %c", 1), ElementsAre(517));
}

TEST(DotProducts, TakeVectors) {
  const native::PortableKernel kernel = computing(R"(
    %v = OpCompositeConstruct %quad %a %b %c %1_
    %result = OpUDot %uint %v %v)");
  EXPECT_THAT(run_as_ptx(kernel, {2, 3, 4}, 1).words, ElementsAre(30));
}

TEST(DotProducts, AreOneInstructionWithTheAdditionThatFollows) {
  const native::PortableKernel kernel = computing(R"(
    %dot = OpSDot %uint %a %b PackedVectorFormat4x8Bit
    %result = OpIAdd %uint %c %dot)");
  EXPECT_THAT(run_as_ptx(kernel, {first, second, 100}, 1).words, ElementsAre(104));
  const std::string ptx = ptx_of(kernel);
  EXPECT_THAT(ptx, HasSubstr("dp4a"));
  EXPECT_EQ(ptx.find("dp4a"), ptx.rfind("dp4a"));
  EXPECT_THAT(ptx, ::testing::Not(HasSubstr("add.s32")));
}

}  // namespace
}  // namespace anyshape::testing
