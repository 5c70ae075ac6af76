#include "graph/fuse/inline.h"

#include "after.h"

namespace anyshape::graph {
namespace {

TEST(Inline, MakesOneBodyOfADiamond) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n]
%1 = compute f32[n] exp(%0[i0])
%2 = compute f32[n] %1[i0] + 1.0
%3 = compute f32[n] %1[i0] / %2[i0]
output "y" = %3
)";
  EXPECT_EQ(after({inline_elementwise}, before), R"(
%0 = input "x" f32[n]
%1 = compute f32[n] {$0 = exp(%0[i0]); $0 / ($0 + 1.0)}
output "y" = %1
)");
}

TEST(Inline, FoldsACopyIntoItsProducerThroughAView) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, 3]
%1 = compute f32[n, 3] exp(%0[i0, i1])
%2 = view f32[3, n] %1[i1, i0]
%3 = contiguous f32[3, n] strides[n, 1] %2
output "y" = %3
)";
  EXPECT_EQ(after({inline_elementwise}, before), R"(
%0 = input "x" f32[n, 3]
%1 = compute f32[3, n] strides[n, 1] exp(%0[i1, i0])
output "y" = %1
)");
}

TEST(Inline, MovesAMapIntoAReductionThatReadsEachElementOnce) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, m]
%1 = compute f32[n, m] abs(%0[i0, i1])
%2 = compute f32[n] sum[m] %1[i0, r0]
output "y" = %2
)";
  EXPECT_EQ(after({inline_elementwise}, before), R"(
%0 = input "x" f32[n, m]
%1 = compute f32[n] sum[m] abs(%0[i0, r0])
output "y" = %1
)");
}

TEST(Inline, RepeatsNoWorkUnderABroadcastOrAWindow) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[8]
%1 = compute f32[8] exp(%0[i0])
%2 = compute f32[8, 8] %1[i0] * %0[i1]
%3 = compute f32[8, 6] sum[3] %2[i0, i1 + r0]
output "y" = %3
)";
  EXPECT_EQ(after({inline_elementwise}, before), R"(
%0 = input "x" f32[8]
%1 = compute f32[8] exp(%0[i0])
%2 = compute f32[8, 8] %1[i0] * %0[i1]
%3 = compute f32[8, 6] sum[3] %2[i0, i1 + r0]
output "y" = %3
)");
}

TEST(Inline, KeepsWhatAnOutputOrTwoKernelsNeed) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n]
%1 = compute f32[n] exp(%0[i0])
%2 = compute f32[n] -%1[i0]
%3 = compute f32[n] %1[i0] * %2[i0]
output "a" = %2
output "b" = %3
)";
  EXPECT_EQ(after({inline_elementwise}, before), R"(
%0 = input "x" f32[n]
%1 = compute f32[n] exp(%0[i0])
%2 = compute f32[n] -%1[i0]
%3 = compute f32[n] %1[i0] * %2[i0]
output "a" = %2
output "b" = %3
)");
}

TEST(Inline, ComputesIntoPanelsAndKeepsTheirFill) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n]
%1 = compute f32[n] exp(%0[i0])
%2 = compute f32[(n + 3)/4, 4] vector_axis 1 %1[4*i0 + i1 if 4*i0 + i1 < n]
output "y" = %2
)";
  EXPECT_EQ(after({inline_elementwise}, before), R"(
%0 = input "x" f32[n]
%1 = compute f32[(n + 3)/4, 4] vector_axis 1 select(0 <= index(-4*i0 - i1 + n - 1), exp(%0[4*i0 + i1 if 4*i0 + i1 < n]), 0.0)
output "y" = %1
)");
}

}  // namespace
}  // namespace anyshape::graph
