#include "after.h"
#include "graph/select/causal.h"
#include "graph/simplify/reciprocals.h"

namespace anyshape::graph {
namespace {

TEST(BoundMaskedReductions, EndsEachReductionOfASoftmaxAtTheDiagonal) {
  constexpr std::string_view before = R"(
%0 = input "scores" f32[n, k]
%1 = input "v" f32[k, 3]
%2 = compute f32[n, k] select(index(i1) <= index(i0 + 2), 0.0, -inf)
%3 = compute f32[n, k] %0[i0, i1] + %2[i0, i1]
%4 = compute f32[n] max[k] %3[i0, r0]
%5 = compute f32[n, k] exp(%3[i0, i1] - %4[i0])
%6 = compute f32[n] sum[k] %5[i0, r0]
%7 = compute f32[n, k] %5[i0, i1] / %6[i0]
%8 = compute f32[n, 3] sum[k] %7[i0, r0] * %1[r0, i1]
output "y" = %8
)";
  EXPECT_EQ(after({bound_masked_reductions}, before), R"(
%0 = input "scores" f32[n, k]
%1 = input "v" f32[k, 3]
%2 = compute f32[n, k] select(index(i1) <= index(i0 + 2), 0.0, -inf)
%3 = compute f32[n, k] %0[i0, i1] + %2[i0, i1]
%4 = compute f32[n] max[k] needs[i0 + 3] %3[i0, r0]
%5 = compute f32[n, k] exp(%3[i0, i1] - %4[i0])
%6 = compute f32[n] sum[k] needs[i0 + 3] %5[i0, r0]
%7 = compute f32[n, k] %5[i0, i1] / %6[i0]
%8 = compute f32[n, 3] sum[k] needs[i0 + 3] %7[i0, r0] * %1[r0, i1]
output "y" = %8
)");
}

TEST(BoundMaskedReductions, KeepsStepsUnderAFiniteMaskOrBeforeTheDiagonal) {
  constexpr std::string_view before = R"(
%0 = input "scores" f32[n, k]
%1 = compute f32[n] max[k] %0[i0, r0] + select(index(r0) <= index(i0), 0.0, -10000.0)
%2 = compute f32[n] max[k] %0[i0, r0] + select(index(r0) <= index(i0), -inf, 0.0)
output "a" = %1
output "b" = %2
)";
  EXPECT_EQ(after({bound_masked_reductions}, before), before);
}

TEST(BoundMaskedReductions, KeepsStepsThatAreMultipliedByZero) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n]
%1 = compute f32[n] sum[n] %0[r0] * select(index(r0) <= index(i0), 1.0, 0.0)
output "y" = %1
)";
  EXPECT_EQ(after({bound_masked_reductions}, before), before);
}

TEST(MultiplyByReciprocals, TakesOnlyThoseThatAreExact) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n]
%1 = compute f32[] sum[n] %0[r0] / 41.0
%2 = compute f32[n] floor(%0[i0] / -8.0)
output "rounded" = %1
output "exact" = %2
)";
  EXPECT_EQ(after({multiply_by_reciprocals}, before), R"(
%0 = input "x" f32[n]
%1 = compute f32[] sum[n] %0[r0] / 41.0
%2 = compute f32[n] floor(%0[i0] * -0.125)
output "rounded" = %1
output "exact" = %2
)");
}

}  // namespace
}  // namespace anyshape::graph
