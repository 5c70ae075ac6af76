#include "graph/layout/concat.h"

#include "after.h"

namespace anyshape::graph {
namespace {

TEST(DissolveConcats, LetsAMapReadPartsThatAreStoredElsewhere) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, 4]
%1 = constant f32[1, 4] {1.0, 2.0, 3.0, 4.0}
%2 = concat f32[n + 1, 4] axis 0 %1, %0
%3 = compute f32[n + 1, 4] exp(%2[i0, i1])
output "y" = %3
)";
  EXPECT_EQ(after({dissolve_concats}, before), R"(
%0 = input "x" f32[n, 4]
%1 = constant f32[1, 4] {1.0, 2.0, 3.0, 4.0}
%2 = compute f32[n + 1, 4] exp(select(0 <= index(i0 - 1), %0[i0 - 1, i1 if i0 >= 1], %1[i0, i1 if i0 < 1]))
output "y" = %2
)");
}

TEST(DissolveConcats, KeepsTheFillOfAGuardedLoad) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n]
%1 = input "z" f32[m]
%2 = concat f32[m + n] axis 0 %0, %1
%3 = compute f32[m + n] max[2] %2[i0 + r0 - 1 if i0 + r0 >= 1 else -inf]
output "y" = %3
)";
  EXPECT_EQ(after({dissolve_concats}, before), R"(
%0 = input "x" f32[n]
%1 = input "z" f32[m]
%2 = compute f32[m + n] max[2] select(0 <= index(i0 - n + r0 - 1), %1[i0 - n + r0 - 1 if i0 + r0 >= 1 and n < i0 + r0 else -inf], %0[i0 + r0 - 1 if i0 + r0 >= 1 and i0 + r0 <= n else -inf])
output "y" = %2
)");
}

TEST(DissolveConcats, LeavesComputedPartsAndTheOperandsOfAContraction) {
  constexpr std::string_view text = R"(
%0 = input "x" f32[n, 4]
%1 = compute f32[n, 4] exp(%0[i0, i1])
%2 = compute f32[n, 4] -%0[i0, i1]
%3 = concat f32[2*n, 4] axis 0 %1, %2
%4 = compute f32[2*n, 4] -%3[i0, i1]
%5 = concat f32[2*n, 4] axis 0 %0, %0
%6 = compute f32[2*n, 2*n] sum[4] %4[i0, r0] * %5[i1, r0]
output "y" = %6
)";
  EXPECT_EQ(after({dissolve_concats}, text), text);
}

TEST(DissolveConcats, JoinsAConcatIntoItsOnlyUser) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n]
%1 = compute f32[n] exp(%0[i0])
%2 = compute f32[n] -%0[i0]
%3 = concat f32[2*n] axis 0 %1, %2
%4 = compute f32[n] abs(%0[i0])
%5 = concat f32[3*n] axis 0 %3, %4
output "y" = %5
)";
  EXPECT_EQ(after({dissolve_concats}, before), R"(
%0 = input "x" f32[n]
%1 = compute f32[n] exp(%0[i0])
%2 = compute f32[n] -%0[i0]
%3 = compute f32[n] abs(%0[i0])
%4 = concat f32[3*n] axis 0 %1, %2, %3
output "y" = %4
)");
}

}  // namespace
}  // namespace anyshape::graph
