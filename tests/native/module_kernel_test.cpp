// What the finaliser makes of the promises and the extended instructions of a module's kernels.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>

#include "native/assembled.h"
#include "support/errors.h"

namespace anyshape::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

std::vector<uint32_t> counting(size_t count) {
  std::vector<uint32_t> words(count);
  std::iota(words.begin(), words.end(), 1);
  return words;
}

// Thread t copies quad t of the input if `condition` holds, and gives the last word of quad t ^ 1.
native::PortableKernel copying(const std::string& condition) {
  return assembled(fmt::format(R"(
    %first = OpIMul %uint %t %4_
    %source = OpAccessChain %to_word %in %0_ %first
    %own = OpAccessChain %to_quad %tile %t
    %is_low = OpULessThan %bool %t %5_
    %copy = Async 1 %own %source {}
    %commit = Async 2
    %wait = Async 3 %0_
    OpControlBarrier %2_ %2_ %barrier
    %neighbour = OpBitwiseXor %uint %t %1_
    %other = OpAccessChain %to_quad %tile %neighbour
    %loaded = OpLoad %quad %other NonPrivatePointer
    %last = OpCompositeExtract %uint %loaded 3
    %result = OpAccessChain %to_word %out %0_ %t
    OpStore %result %last Aligned 4)",
                               condition),
                   8);
}

TEST(AsyncCopy, ReadsNothingAndWritesZerosWhereItsConditionFails) {
  for (const char* target : {"sm_75", "sm_80"}) {
    EXPECT_THAT(run_as_ptx(copying("%is_low"), counting(20), 8, target).words,
                ::testing::ElementsAre(8, 4, 16, 12, 0, 20, 0, 0))
        << target;
    EXPECT_THAT(run_as_ptx(copying("%true"), counting(32), 8, target).words,
                ::testing::ElementsAre(8, 4, 16, 12, 24, 20, 32, 28))
        << target;
  }
}

TEST(AsyncCopy, IsAnInstructionWhereTheTargetHasOne) {
  EXPECT_THAT(ptx_of(copying("%true")),
              AllOf(ContainsRegex(R"(cp.async.cg.shared.global \[%r[0-9]+\], \[%rd[0-9]+\], 16;)"),
                    HasSubstr("cp.async.commit_group"), ContainsRegex("wait_group\\s+0;"),
                    Not(HasSubstr("volatile"))));
  EXPECT_THAT(ptx_of(copying("%is_low")), HasSubstr("], 16, %r"));
  EXPECT_THAT(ptx_of(copying("%true"), "sm_75"), Not(HasSubstr("cp.async")));
}

TEST(AsyncCopy, HasItsOperandsChecked) {
  for (const char* operands : {"1 %tile %in", "1 %in %tile %true", "1 %tile %in %t", "2 %t", "3",
                               "3 %t", "3 %two", "4", "3 %undefined"}) {
    const native::PortableKernel kernel = assembled(std::string("%copy = Async ") + operands);
    EXPECT_THAT(error_of(ErrorCode::invalid_model, [&] { image_of(kernel, "sm_80"); }),
                HasSubstr("the SPIR-V"))
        << operands;
  }
}

native::PortableKernel summing(int threads, const std::string& lanes) {
  return assembled(fmt::format(R"(
    %source = OpAccessChain %to_word %in %0_ %t
    %own = OpLoad %uint %source Aligned 4
    OpControlBarrier %2_ %2_ %barrier
    %sum = OpGroupNonUniformIAdd %uint %3_ {}
    %result = OpAccessChain %to_word %out %0_ %t
    OpStore %result %sum Aligned 4)",
                               lanes),
                   threads);
}

TEST(ModuleKernel, ReducesOverTheLanesThatExist) {
  for (const int threads : {64, 42}) {
    for (const int cluster : {4, 32}) {
      std::vector<uint32_t> wanted(threads);
      for (int thread = 0; thread < threads; ++thread) {
        for (int other = 0; other < threads; ++other) {
          if (other / cluster == thread / cluster) wanted[thread] += other + 1;
        }
      }
      const auto kernel =
          summing(threads, cluster == 4 ? "ClusteredReduce %own %4_" : "Reduce %own");
      EXPECT_EQ(run_as_ptx(kernel, counting(threads), threads).words, wanted);
    }
  }
}

TEST(ModuleKernel, NeedsNoMeetingsAndReadsThroughTheReadOnlyCache) {
  native::PortableKernel kernel = summing(64, "ClusteredReduce %own %4_");
  EXPECT_THAT(ptx_of(kernel), AllOf(HasSubstr("shfl.sync.bfly"), HasSubstr("ld.global.nc"),
                                    Not(HasSubstr("match.any")), Not(HasSubstr("bra"))));
  kernel.arguments.reset();
  EXPECT_THAT(ptx_of(kernel), AllOf(HasSubstr("match.any"), Not(HasSubstr("ld.global.nc"))));
}

}  // namespace
}  // namespace anyshape::testing
