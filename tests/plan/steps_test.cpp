#include <gtest/gtest.h>

#include "ir_text/parse_function.h"
#include "module/plan_text.h"
#include "module/verify.h"
#include "plan/build.h"
#include "support/errors.h"
#include "tensor/text/text.h"
#include "tensor/verify.h"

namespace anyshape::plan {
namespace {

// A kernel that does nothing, and takes each operand.
lower::Recipe idle(const tensor::Function& group) {
  lower::Launch launch;
  const auto inputs = static_cast<int>(group.inputs().size());
  for (int memory = 0; memory <= inputs; ++memory) {
    launch.operands.push_back({.memory = memory, .is_written = memory == inputs});
  }
  return {"test", {std::move(launch)}};
}

std::string planned(std::string_view text, MemorySpace space = MemorySpace::host) {
  const tensor::Function function = tensor::parse_function(text);
  tensor::verify(function);
  Resources resources;
  module::Plan plan =
      build_plan(function, static_cast<int>(function.inputs().size()), idle, resources, {space});
  module::verify(plan);
  for (module::Dispatch& dispatch : plan.dispatches) dispatch.tasks = 1;
  plan.inputs.clear();
  return "\n" + module::to_string(plan);
}

TEST(Steps, ASizeFromDataIsTransferredAndCutsTheSegment) {
  constexpr std::string_view before = R"(
%0 = input "x" i64[n]
%1 = compute i64[n] -%0[i0]
%2 = compute i64[n] %1[i0] * %1[i0]
%3 = compute i64[1] sum[n] %2[r0]
%4 = read_dim binds[k] %3
%5 = compute i64[n] %1[i0] + %1[i0]
%6 = check n - k >= 0 "{} is too many", k
%7 = compute i64[k] -%5[i0]
output "y" = %7
)";
  EXPECT_EQ(planned(before, MemorySpace::device), R"(
output 'y': i64[k]
%0 = input 0, 8*n bytes in device memory
%1 = pooled, 8*n bytes in device memory
%2 = arena, 8*n bytes in device memory, live 1..2
%3 = pooled, 8 bytes in device memory
%4 = arena, 8*n bytes in device memory, live 3..4
%5 = output 0, 8*k bytes in device memory
%6 = pooled, 8 bytes
allocate %1, 8*n bytes
allocate %3, 8 bytes
0: test kernel 0(%0, %1), 1 tasks
1: test kernel 0(%1, %2), 1 tasks
2: test kernel 0(%2, %3), 1 tasks
allocate %6, 8 bytes
transfer %6 <- %3, 8 bytes
release %3
read k <- %6
release %6
check -k + n >= 0, else : "{} is too many" with k
allocate %5, 8*k bytes
3: test kernel 0(%1, %4), 1 tasks
4: test kernel 0(%4, %5), 1 tasks
release %1
)");
}

TEST(Steps, ALoopSwapsByMovingAndGrowsInPlace) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[2]
%1 = compute f32[2] exp(%0[i0])
%2 = alloc f32[0]
%3 = loop binds[t] limit 9 with(%0, %1, %2) {
  %0 = input "a" f32[2]
  %1 = input "b" f32[2]
  %2 = input "all" binds[m] f32[m]
  %3 = compute f32[m] %2[i0]
  %4 = compute f32[2] -%0[i0]
  %5 = concat f32[m + 2] axis 0 %3, %4
  output "a" = %1
  output "b" = %0
  output "all" = %5
} while m < 7
%4 = result f32[2] %3
%5 = result f32[2] %3
%6 = result binds[p] f32[p] %3
%7 = compute f32[p] %6[i0] * %4[0]
output "y" = %7
)";
  EXPECT_EQ(planned(before), R"(
output 'y': f32[p]
%0 = input 0, 8 bytes
%1 = pooled, 8 bytes
%2 = pooled, 0 bytes
%3 = pooled, 8 bytes
%4 = pooled, 8 bytes
%5 = pooled, 8 bytes
%6 = pooled, 4*m bytes
%7 = output 0, 4*p bytes
allocate %1, 8 bytes
allocate %3, 8 bytes
0: test kernel 0(%0, %1), 1 tasks
1: test kernel 0(%0, %3), 1 tasks, copy (an input is read-only)
allocate %2, 0 bytes
move %4, %5, %6 <- %3, %1, %2
assign m <- 0
loop t < 9 {
  grow %6 from 4*m to 4*m + 8 bytes
  2: test kernel 0(%4, %6[4*m]), 1 tasks
  move %4, %5 <- %5, %4
  assign m, t.proceeds <- m + 2, -m + 6
} while t.proceeds >= 0
release %5
assign p <- m
allocate %7, 4*p bytes
3: test kernel 0(%6, %4, %7), 1 tasks
release %4
release %6
)");
}

TEST(Steps, BranchesAndALoopThatStaysInPlaceWriteTheCallersMemory) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n]
%1 = if n >= 4 with(%0) {
  %0 = input "x" f32[n]
  %1 = compute f32[4] exp(%0[i0])
  output "y" = %1
} else {
  %0 = input "x" f32[n]
  %1 = alloc f32[n]
  %2 = loop binds[t] limit n with(%1, %0) {
    %0 = input "filled" f32[n]
    %1 = input "x" f32[n]
    %2 = view f32[1] strides[1] %1[t]
    %3 = insert f32[n] %0, %2 at[t]
    output "filled" = %3
  }
  %3 = result f32[n] %2
  output "y" = %3
}
%2 = result binds[k] f32[k] %1
output "y" = %2
)";
  EXPECT_EQ(planned(before), R"(
output 'y': f32[k]
%0 = input 0, 4*n bytes
%1 = output 0, 16 bytes
%2 = output 0, 4*n bytes
%3 = output 0, 4*k bytes
if n - 4 >= 0 {
  allocate %1, 16 bytes
  0: test kernel 0(%0, %1), 1 tasks
  move %3 <- %1
  assign k <- 4
} else {
  allocate %2, 4*n bytes
  loop t < n writing %2 {
    1: test kernel 0(%0[4*t], %2[4*t]), 1 tasks, copy (it is inserted into a larger tensor)
  }
  move %3 <- %2
  assign k <- n
}
)");
}

TEST(Steps, AnInsertIsACopyIntoItsSliceAndKeepsThePlanFlat) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[3, 2]
%1 = input "row" f32[1, 2]
%2 = compute f32[3, 2] exp(%0[i0, i1])
%3 = insert f32[3, 2] %2, %1 at[2, 0]
output "y" = %3
)";
  EXPECT_EQ(planned(before), R"(
output 'y': f32[3, 2]
%0 = input 0, 24 bytes
%1 = input 1, 8 bytes
%2 = output 0, 24 bytes
0: test kernel 0(%0, %2), 1 tasks
1: test kernel 0(%1, %2[16]), 1 tasks, copy (it is inserted into a larger tensor)
)");
}

TEST(Steps, AKernelOfADeviceReadsAndWritesHostMemoryThroughStagingBuffers) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[2]
%1 = compute f32[2] -%0[i0]
%2 = alloc f32[2] memory_space host %1
%3 = compute f32[2] exp(%2[i0])
output "y" = %3
)";
  EXPECT_EQ(planned(before, MemorySpace::device), R"(
output 'y': f32[2]
%0 = input 0, 8 bytes in device memory
%1 = pooled, 8 bytes
%2 = output 0, 8 bytes in device memory
%3 = pooled, 8 bytes in device memory
%4 = pooled, 8 bytes in device memory
allocate %3, 8 bytes
0: test kernel 0(%0, %3), 1 tasks
allocate %1, 8 bytes
transfer %1 <- %3, 8 bytes
release %3
allocate %4, 8 bytes
transfer %4 <- %1, 8 bytes
release %1
allocate %2, 8 bytes
1: test kernel 0(%4, %2), 1 tasks
release %4
)");
}

TEST(Steps, AStagedResultKeepsTheBytesThatItsKernelDoesNotWrite) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[3, 2]
%1 = input "column" f32[3, 1]
%2 = alloc f32[3, 2] memory_space host %0
%3 = insert f32[3, 2] %2, %1 at[0, 1]
output "y" = %3
)";
  EXPECT_EQ(planned(before, MemorySpace::device), R"(
output 'y': f32[3, 2]
%0 = input 0, 24 bytes in device memory
%1 = input 1, 12 bytes in device memory
%2 = output 0, 24 bytes
%3 = pooled, 20 bytes in device memory
allocate %2, 24 bytes
transfer %2 <- %0, 24 bytes
allocate %3, 20 bytes
transfer %3 <- %2[4], 20 bytes
0: test kernel 0(%1, %3), 1 tasks, copy (it is inserted into a larger tensor)
transfer %2[4] <- %3, 20 bytes
release %3
)");
}

TEST(Steps, WorkgroupMemoryDoesNotOutlastAKernel) {
  constexpr std::string_view before = R"(
%0 = alloc f32[2] memory_space workgroup
output "y" = %0
)";
  EXPECT_EQ(
      testing::error_of(ErrorCode::unsupported, [&] { planned(before, MemorySpace::device); }),
      "a tensor that lasts longer than a kernel cannot be in workgroup memory");
}

}  // namespace
}  // namespace anyshape::plan
