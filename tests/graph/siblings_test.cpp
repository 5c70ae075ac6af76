#include "graph/simplify/siblings.h"

#include "after.h"
#include "graph/simplify/simplify.h"

namespace anyshape::graph {
namespace {

TEST(MergeSiblingProducts, PutsTheWeightsSideBySideEvenIfOneComesLater) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, 6]
%1 = constant f32[6, 4] {...}
%2 = compute f32[n, 4] sum[6] %0[i0, r0] * %1[r0, i1]
%3 = constant f32[5, 6] {...}
%4 = compute f32[n, 5] sum[6] %0[i0, r0] * %3[i1, r0]
output "q" = %2
output "k" = %4
)";
  EXPECT_EQ(after({merge_sibling_products, simplify}, before), R"(
%0 = constant f32[6, 4] {...}
%1 = constant f32[5, 6] {...}
%2 = input "x" f32[n, 6]
%3 = view f32[6, 5] %1[i1, i0]
%4 = concat f32[6, 9] axis 1 %0, %3
%5 = compute f32[n, 9] sum[6] %2[i0, r0] * %4[r0, i1]
%6 = view f32[n, 4] %5[i0, i1]
%7 = view f32[n, 5] %5[i0, i1 + 4]
output "q" = %6
output "k" = %7
)");
}

TEST(MergeSiblingProducts, JoinsTheBiasesToo) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, 6]
%1 = constant f32[6, 4] {...}
%2 = compute f32[n, 4] sum[6] %0[i0, r0] * %1[r0, i1]
%3 = constant f32[4] {1.0, 2.0, 3.0, 4.0}
%4 = compute f32[n, 4] %3[i1] + %2[i0, i1]
%5 = constant f32[6, 5] {...}
%6 = compute f32[n, 5] sum[6] %0[i0, r0] * %5[r0, i1]
%7 = constant f32[5] {5.0, 6.0, 7.0, 8.0, 9.0}
%8 = compute f32[n, 5] %6[i0, i1] + %7[i1]
output "q" = %4
output "k" = %8
)";
  EXPECT_EQ(after({merge_sibling_products, simplify}, before), R"(
%0 = input "x" f32[n, 6]
%1 = constant f32[6, 9] {...}
%2 = compute f32[n, 9] sum[6] %0[i0, r0] * %1[r0, i1]
%3 = constant f32[9] {1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0}
%4 = compute f32[n, 9] %2[i0, i1] + %3[i1]
%5 = view f32[n, 4] %4[i0, i1]
%6 = view f32[n, 5] %4[i0, i1 + 4]
output "q" = %5
output "k" = %6
)");
}

TEST(MergeSiblingProducts, LeavesProductsOfOtherRowsOrWithOtherInputsApart) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[2, n, 6]
%1 = input "w" f32[6, 4]
%2 = constant f32[6, 4] {...}
%3 = compute f32[n, 4] sum[6] %0[0, i0, r0] * %2[r0, i1]
%4 = compute f32[n, 4] sum[6] %0[1, i0, r0] * %2[r0, i1]
%5 = compute f32[n, 4] sum[6] %0[0, i0, r0] * %1[r0, i1]
output "a" = %3
output "b" = %4
output "c" = %5
)";
  EXPECT_EQ(after({merge_sibling_products}, before), before);
}

}  // namespace
}  // namespace anyshape::graph
