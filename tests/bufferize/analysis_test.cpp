#include <gtest/gtest.h>

#include "bufferize/reported.h"

namespace anyshape::bufferize {
namespace {

std::string decisions_of(std::string_view text) {
  return reported(text, "analysis-only,print-conflicts");
}

constexpr std::string_view two_writes = R"(
%0 = input "x" f32[n, 2]
%1 = input "where" i64[n, 1]
%2 = input "row" f32[n, 1]
%3 = insert f32[n, 2] %0, %2 at[0, 1] from "first"
%4 = scatter f32[n, 2] axis 1 %3, %1, %2 from "second"
output "y" = %4
)";

TEST(InPlace, AnInputIsCopiedOnceAndThenWrittenInTheOutput) {
  EXPECT_EQ(reported(two_writes, "print-conflicts"), R"(
%3 insert: %0 copied: an input is read-only
%4 scatter: %3 in place
output "y": %4 in place

%0 = input "x" f32[n, 2]
%1 = input "where" i64[n, 1]
%2 = input "row" f32[n, 1]
%3 = alloc f32[n, 2] %0 reason "an input is read-only" from "first"
%4 = insert f32[n, 2] %3, %2 at[0, 1] from "first"
%5 = scatter f32[n, 2] axis 1 %4, %1, %2 from "second"
output "y" = %5

input 0, 8*n bytes: %0
input 1, 8*n bytes: %1
input 2, 4*n bytes: %2
output 0, 8*n bytes: %3 %4 %5
)");
}

TEST(InPlace, CopyBeforeWriteRefusesEveryWrite) {
  EXPECT_EQ(reported(two_writes, "analysis-only,copy-before-write"), R"(
%3 insert: %0 copied: every write is given a copy
%4 scatter: %3 copied: every write is given a copy
output "y": %4 in place
)");
}

TEST(InPlace, ALaterReadThroughAViewIsAConflict) {
  EXPECT_EQ(decisions_of(
                R"(
%0 = input "x" f32[4]
%1 = input "part" f32[2]
%2 = compute f32[4] exp(%0[i0])
%3 = view f32[4] strides[-1] %2[3 - i0]
%4 = insert f32[4] %2, %1 at[0]
%5 = insert f32[4] %4, %1 at[2]
%6 = compute f32[4] %3[i0] + %5[i0] from "sum"
output "y" = %6
)"),
            R"(
%4 insert: %2 copied: sum reads the old contents
  conflict: definition %2, write %4, read %6
%5 insert: %4 in place
output "y": %6 in place
)");
}

TEST(InPlace, AFusedComputeReadsWhenItsKernelRuns) {
  EXPECT_EQ(decisions_of(R"(
%0 = input "x" f32[4]
%1 = compute f32[4] exp(%0[i0])
%2 = compute f32[] fused_into %5 sum[4] %1[r0]
%3 = view f32[2] strides[1] %0[i0]
%4 = insert f32[4] %1, %3 at[0]
%5 = compute f32[4] %4[i0] / %2[]
output "y" = %5
)"),
            R"(
%4 insert: %1 copied: %2 reads the old contents
  conflict: definition %1, write %4, read %2
output "y": %5 in place
)");
}

TEST(InPlace, APartIsReadThroughItsConcat) {
  EXPECT_EQ(decisions_of(R"(
%0 = input "x" f32[2]
%1 = input "part" f32[1]
%2 = compute f32[2] exp(%0[i0])
%3 = insert f32[2] %2, %1 at[0]
%4 = compute f32[2] -%3[i0]
%5 = concat f32[4] axis 0 %2, %4
output "y" = %5
)"),
            R"(
%3 insert: %2 copied: the old contents are an output
  conflict: definition %2, write %3, read output
output "y": %5 in place
)");
}

TEST(InPlace, AWriteMayNotReadItsOwnDestination) {
  EXPECT_EQ(decisions_of(R"(
%0 = input "x" f32[4]
%1 = compute f32[4] exp(%0[i0])
%2 = view f32[3] strides[1] %1[i0]
%3 = insert f32[4] %1, %2 at[1]
output "y" = %3
)"),
            R"(
%3 insert: %1 copied: %3 reads the old contents
  conflict: definition %2, write %3, read %3
output "y": %3 in place
)");
}

TEST(InPlace, ARefusedWriteCopiesOnlyWhatIsNeeded) {
  EXPECT_EQ(reported(R"(
%0 = input "x" f32[4]
%1 = input "part" f32[2]
%2 = alloc f32[4]
%3 = insert f32[4] %2, %1 at[0]
%4 = insert f32[4] %2, %1 at[2]
%5 = insert f32[4] %0, %3 at[0]
output "y" = %4
output "z" = %5
)"),
            R"(
%0 = input "x" f32[4]
%1 = input "part" f32[2]
%2 = alloc f32[4]
%3 = alloc f32[4]
%4 = insert f32[4] %3, %1 at[0]
%5 = insert f32[4] %2, %1 at[2]
%6 = alloc f32[4]
%7 = insert f32[4] %6, %4 at[0]
output "y" = %5
output "z" = %7

input 0, 16 bytes: %0
input 1, 8 bytes: %1
output 0, 16 bytes: %2 %5
arena, 16 bytes: %3 %4
output 1, 16 bytes: %6 %7
)");
}

TEST(Outputs, ThatAreInputsConstantsSlicesOrListedTwiceAreCopied) {
  EXPECT_EQ(decisions_of(R"(
%0 = input "x" f32[2]
%1 = constant f32[2] {1.0, 2.0}
%2 = compute f32[2] exp(%0[i0])
%3 = compute f32[2] -%0[i0]
%4 = view f32[1] strides[1] %3[0]
output "a" = %0
output "b" = %1
output "c" = %2
output "d" = %2
output "e" = %4
)"),
            R"(
output "a": %0 copied: an input is read-only
output "b": %1 copied: a constant is read-only
output "c": %2 in place
output "d": %2 copied: another output has the same elements
output "e": %4 copied: it is only a part of its buffer
)");
}

TEST(Loops, SwapCarriedValuesAndNeverWriteACapture) {
  EXPECT_EQ(decisions_of(R"(
%0 = input "x" f32[2]
%1 = compute f32[2] exp(%0[i0])
%2 = compute f32[2] -%0[i0]
%3 = loop binds[t] limit 5 with(%0, %1, %2) {
  %0 = input "a" f32[2]
  %1 = input "b" f32[2]
  %2 = input "captured" f32[2]
  %3 = view f32[1] strides[1] %0[0]
  %4 = insert f32[2] %2, %3 at[1]
  %5 = view f32[1] strides[1] %4[0]
  %6 = insert f32[2] %1, %5 at[0]
  output "a" = %6
  output "b" = %0
}
%4 = result f32[2] %3
%5 = result f32[2] %3
%6 = compute f32[2] %4[i0] * %5[i0]
output "y" = %6
)"),
            R"(
%3 loop: %0 copied: an input is read-only
%3 loop: %1 in place
%3.0.%4 insert: %2 copied: the next iteration reads the old contents
  conflict: definition %2, write %3.0.%4, read %3
%3.0.%6 insert: %1 in place
%3.0.output "a": %6 in place
%3.0.output "b": %0 in place
output "y": %6 in place
)");
}

TEST(Loops, ExtendAGrowingValueInPlace) {
  EXPECT_EQ(reported(R"(
%0 = input "x" f32[n, 2]
%1 = alloc f32[0, 2]
%2 = loop binds[t] limit n with(%1, %0) {
  %0 = input "rows" binds[m] f32[m, 2]
  %1 = input "x" f32[n, 2]
  %2 = compute f32[m, 2] %0[i0, i1]
  %3 = compute f32[1, 2] exp(%1[t, i1])
  %4 = concat f32[m + 1, 2] axis 0 %2, %3
  output "rows" = %4
}
%3 = result binds[p] f32[p, 2] %2
output "y" = %3
)"),
            R"(
%0 = input "x" f32[n, 2]
%1 = alloc f32[0, 2]
%2 = loop binds[t] limit n with(%1, %0) {
  %0 = input "rows" binds[m] f32[m, 2]
  %1 = input "x" f32[n, 2]
  %2 = compute f32[1, 2] exp(%1[t, i1])
  %3 = concat f32[m + 1, 2] axis 0 %0, %2
  output "rows" = %3
}
%3 = result binds[p] f32[p, 2] %2
%4 = alloc f32[p, 2] %3 reason "a loop or a branch gives it in memory of its own"
output "y" = %4

input 0, 8*n bytes: %0 %2.0.%1
arena, 0 bytes: %1
pooled, 8*m bytes: %2.0.%0 %2.0.%2@(8*m) %2.0.%3 %3
output 0, 8*p bytes: %4
)");
}

TEST(Branches, TakeOverAnOperandUnlessItIsReadAfterwards) {
  EXPECT_EQ(decisions_of(R"(
%0 = input "x" f32[n]
%1 = compute f32[n] exp(%0[i0])
%2 = compute f32[n] -%0[i0]
%3 = if n >= 2 with(%1, %2) {
  %0 = input "dead" f32[n]
  %1 = input "alive" f32[n]
  output "y" = %0
} else {
  %0 = input "dead" f32[n]
  %1 = input "alive" f32[n]
  output "y" = %1
}
%4 = result f32[n] %3
%5 = compute f32[n] %4[i0] + %2[i0]
output "y" = %5
)"),
            R"(
%3.0.output "y": %0 in place
%3.1.output "y": %1 copied: %5 reads the old contents
  conflict: definition %2, write %3.1.output, read %5
output "y": %5 in place
)");
}

}  // namespace
}  // namespace anyshape::bufferize
