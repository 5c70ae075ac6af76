#include "kernel/verify.h"

#include <gtest/gtest.h>

#include "ir_text/parse_kernel.h"
#include "support/errors.h"

namespace anyshape::kernel {
namespace {

// `damage` does what the parser would refuse.
std::string problem(const std::string& body, const std::function<void(Kernel&)>& damage = {}) {
  Kernel kernel = parse_kernel("kernel k(a: f32; n) {" + body + "}");
  if (damage) damage(kernel);
  const std::string message = testing::error_of(ErrorCode::internal, [&] { verify(kernel); });
  constexpr std::string_view prefix = "internal error: kernel 'k', ";
  return message.substr(message.starts_with(prefix) ? prefix.size() : 0);
}

TEST(VerifyKernel, SymbolsAreInScope) {
  EXPECT_EQ(problem("a[n] = 0.0", [](Kernel& kernel) { kernel.scalars.clear(); }),
            "a store to 'a': unknown symbol 'n'");
}

TEST(VerifyKernel, AVariableHidesNoOtherButMayBeUsedAgain) {
  EXPECT_EQ(problem("for i in n { let i = n }"), "let 'i': 'i' is already defined");
  EXPECT_EQ(problem("for i in n {}\nfor i in n {}"), "no error");
}

TEST(VerifyKernel, AnAllocationEndsWithItsBlock) {
  EXPECT_EQ(problem("for i in n { allocate t: f32[1] }\na[0] = t[0]"),
            "a store to 'a': buffer 't' is not in scope");
}

TEST(VerifyKernel, TheHostKnowsEveryAllocationsSize) {
  EXPECT_EQ(problem("for i in n { allocate t: f32[i] }"),
            "the allocation of 't': its size depends on 'i', which the host does not pass");
}

TEST(VerifyKernel, TypesAgreeAndBuffersAreFlat) {
  EXPECT_EQ(problem("a[0] = 1"), "a store to 'a': it needs a value of the buffer's type");
  EXPECT_EQ(problem("a[0] = a[0, 1]"),
            "a store to 'a': a load of 'a' needs that buffer's type and one index");
}

TEST(VerifyKernel, ATaskLoopIsOutermostAndAlone) {
  const std::string expected = "the loop over 't': a task loop must be the one outermost statement";
  EXPECT_EQ(problem("for i in n { for t in n task {} }"), expected);
  EXPECT_EQ(problem("for t in n task {}\na[0] = 0.0"), expected);
}

TEST(VerifyKernel, UnrolledAndVectorLoopsHaveConstantExtents) {
  EXPECT_EQ(problem("for i in n unrolled {}"), "the loop over 'i': its extent must be constant");
  EXPECT_EQ(problem("for i in n vector {}"), "the loop over 'i': its extent must be constant");
}

TEST(VerifyKernel, AVectorLoopHoldsOnlyStores) {
  EXPECT_EQ(problem("for i in 8 vector { let j = i }"),
            "the loop over 'i': a vector loop holds only stores");
}

TEST(VerifyKernel, ArgumentsComeFirst) {
  EXPECT_EQ(problem("allocate t: f32[1]",
                    [](Kernel& kernel) { std::swap(kernel.buffers[0], kernel.buffers[1]); }),
            "the signature: arguments must come first");
}

std::string problem_with_threads(const std::string& body) {
  return problem("", [&](Kernel& kernel) {
    kernel = parse_kernel("kernel k(a: device f32; n) threads 8 {" + body + "}");
  });
}

TEST(VerifyKernel, ACpuHasNoWorkgroup) {
  EXPECT_EQ(problem("barrier"), "a barrier: the kernel has no threads");
  EXPECT_EQ(problem("for t in 2 thread {}"), "the loop over 't': the kernel has no threads");
  EXPECT_EQ(problem("allocate s: workgroup f32[1]"),
            "the allocation of 's': the kernel has no threads");
}

TEST(VerifyKernel, ThreadLoopsFitTheWorkgroupAndDoNotNest) {
  EXPECT_EQ(problem_with_threads("for t in 9 thread {}"),
            "the loop over 't': it has more iterations than there are threads");
  EXPECT_EQ(problem_with_threads("for t in 2 thread { for u in 2 thread {} }"),
            "the loop over 'u': it must be outside thread loops");
}

TEST(VerifyKernel, ThreadsAgreeOutsideThreadLoops) {
  EXPECT_EQ(problem_with_threads("a[0] = 0.0"),
            "a store to 'a': outside thread loops only private buffers may be written");
  EXPECT_EQ(problem_with_threads("if elected >= 1 {}"), "a branch: unknown symbol 'elected'");
  EXPECT_EQ(problem_with_threads("let p := i32(a[0])"),
            "let 'p': it reads data outside a thread loop");
}

TEST(VerifyKernel, OnlyWorkgroupMemoryIsSizedAtRunTime) {
  EXPECT_EQ(problem_with_threads("allocate s: workgroup f32[n]"), "no error");
  EXPECT_EQ(problem_with_threads("allocate s: f32[n]"),
            "the allocation of 's': a thread's private memory must have a constant size");
}

TEST(VerifyKernel, AllThreadsReduceAPrivateBuffer) {
  const std::string place = "a reduction across threads of ";
  EXPECT_EQ(problem_with_threads("reduce sum a[1]"), place + "'a': the buffer must be private");
  EXPECT_EQ(problem_with_threads("allocate s: f32[1]\nfor t in 8 thread { reduce sum s[1] }"),
            place + "'s': it must be outside thread loops");
  EXPECT_EQ(problem_with_threads("allocate s: i64[1]\nsubgroup_reduce sum s[1]"),
            place + "'s': subgroups reduce only f32, i32 and u32");
}

}  // namespace
}  // namespace anyshape::kernel
