#include "graph/simplify/simplify.h"

#include "after.h"

namespace anyshape::graph {
namespace {

TEST(Simplify, FoldsSmallConstants) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, 2]
%1 = constant f32[2, 2] {1.0, 2.0, 3.0, 4.0}
%2 = compute f32[2] sum[2] %1[r0, i0]
%3 = compute f32[n, 2] %0[i0, i1] * %2[i1]
output "y" = %3
)";
  EXPECT_EQ(after({simplify}, before), R"(
%0 = input "x" f32[n, 2]
%1 = constant f32[2] {4.0, 6.0}
%2 = compute f32[n, 2] %0[i0, i1] * %1[i1]
output "y" = %2
)");
}

TEST(Simplify, LeavesALargeConstantExpressionToThePreparePlan) {
  constexpr std::string_view before = R"(
%0 = constant f32[128] {...}
%1 = compute f32[128, 128] %0[i0] * %0[i1]
output "y" = %1
)";
  EXPECT_EQ(after({simplify}, before), R"(
%0 = constant f32[128] {...}
%1 = compute f32[128, 128] %0[i0] * %0[i1]
output "y" = %1
)");
}

TEST(Simplify, TakesTheElementOfAConstantThatRepeatsIt) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[3]
%1 = constant f32[3] {0.5, 0.5, 0.5}
%2 = compute f32[3] %0[i0] * %1[i0]
output "y" = %2
)";
  EXPECT_EQ(after({simplify}, before), R"(
%0 = input "x" f32[3]
%1 = compute f32[3] %0[i0] * 0.5
output "y" = %1
)");
}

TEST(Simplify, SharesEqualOperationsAndDropsDeadOnesButNoInput) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n]
%1 = input "unused" f32[n]
%2 = compute f32[n] exp(%0[i0])
%3 = compute f32[n] exp(%0[i0])
%4 = compute f32[n] -%1[i0]
%5 = compute f32[n] %2[i0] + %3[i0]
output "y" = %5
)";
  EXPECT_EQ(after({simplify}, before), R"(
%0 = input "x" f32[n]
%1 = input "unused" f32[n]
%2 = compute f32[n] exp(%0[i0])
%3 = compute f32[n] %2[i0] + %2[i0]
output "y" = %3
)");
}

TEST(Simplify, ComposesViewsIntoTheLoadsThatReadThem) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, 8]
%1 = view f32[8, n] %0[i1, i0]
%2 = view f32[3, n] %1[2*i0 + 1, i1]
%3 = compute f32[3, n] exp(%2[i0, i1])
output "y" = %3
)";
  EXPECT_EQ(after({simplify}, before), R"(
%0 = input "x" f32[n, 8]
%1 = compute f32[3, n] exp(%0[i1, 2*i0 + 1])
output "y" = %1
)");
}

TEST(Simplify, DropsViewsThatCancel) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, 8]
%1 = view f32[8, n] %0[i1, i0]
%2 = compute f32[n, 8] %1[i1, i0]
output "y" = %2
)";
  EXPECT_EQ(after({simplify}, before), R"(
%0 = input "x" f32[n, 8]
output "y" = %0
)");
}

TEST(Simplify, ComposesAPadIntoAWindowWithTheSameFill) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n]
%1 = compute f32[n + 1] %0[i0 - 1 if i0 >= 1]
%2 = compute f32[n] sum[3] %1[i0 + r0 if i0 + r0 < n + 1]
output "y" = %2
)";
  EXPECT_EQ(after({simplify}, before), R"(
%0 = input "x" f32[n]
%1 = compute f32[n] sum[3] %0[i0 + r0 - 1 if i0 + r0 <= n and i0 + r0 >= 1]
output "y" = %1
)");
}

TEST(Simplify, KeepsAPadUnderAWindowWithAnotherFill) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n]
%1 = compute f32[n + 1] %0[i0 - 1 if i0 >= 1]
%2 = compute f32[n] max[3] %1[i0 + r0 if i0 + r0 < n + 1 else -inf]
output "y" = %2
)";
  EXPECT_EQ(after({simplify}, before), R"(
%0 = input "x" f32[n]
%1 = compute f32[n + 1] %0[i0 - 1 if i0 >= 1]
%2 = compute f32[n] max[3] %1[i0 + r0 if i0 + r0 <= n else -inf]
output "y" = %2
)");
}

TEST(Simplify, ComputesNothingAlongAnAxisThatOnlyRepeats) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n]
%1 = view f32[4, n] %0[i1]
%2 = compute f32[4, n] exp(%1[i0, i1])
output "y" = %2
)";
  EXPECT_EQ(after({simplify}, before), R"(
%0 = input "x" f32[n]
%1 = compute f32[1, n] exp(%0[i1])
%2 = view f32[4, n] %1[0, i1]
output "y" = %2
)");
}

TEST(Simplify, MakesAViewOfAReshapeThatOnlySplits) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, 12]
%1 = reshape f32[n, 3, 1, 4] %0
output "y" = %1
)";
  EXPECT_EQ(after({simplify}, before), R"(
%0 = input "x" f32[n, 12]
%1 = view f32[n, 3, 1, 4] %0[i0, 4*i1 + i3]
output "y" = %1
)");
}

TEST(Simplify, JoinsReshapesAndKeepsOneThatMerges) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, 3, 4]
%1 = reshape f32[3*n, 4] %0
%2 = reshape f32[12*n] %1
output "y" = %2
)";
  EXPECT_EQ(after({simplify}, before), R"(
%0 = input "x" f32[n, 3, 4]
%1 = reshape f32[12*n] %0
output "y" = %1
)");
}

TEST(Simplify, DropsTheEmptyPartsOfAConcat) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, 2]
%1 = constant f32[0, 2] {}
%2 = concat f32[n, 2] axis 0 %1, %0
output "y" = %2
)";
  EXPECT_EQ(after({simplify}, before), R"(
%0 = input "x" f32[n, 2]
output "y" = %0
)");
}

TEST(Simplify, TakesAReductionOfOneElementForThatElement) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, 1]
%1 = compute f32[n] max[1] exp(%0[i0, 0])
output "y" = %1
)";
  EXPECT_EQ(after({simplify}, before), R"(
%0 = input "x" f32[n, 1]
%1 = compute f32[n] exp(%0[i0, 0])
output "y" = %1
)");
}

}  // namespace
}  // namespace anyshape::graph
