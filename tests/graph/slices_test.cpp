#include "graph/simplify/slices.h"

#include "after.h"

namespace anyshape::graph {
namespace {

TEST(PushDownSlices, ComputesOnlyTheLastRowUpToAValueThatIsNeededWhole) {
  EXPECT_EQ(after({push_down_slices}, R"(
symbol n in [1, inf]
%0 = input "x" f32[n, 6]
%1 = input "w" f32[6, 4]
%2 = compute f32[n, 6] exp(%0[i0, i1])
%3 = compute f32[n] sum[6] %2[i0, r0]
%4 = compute f32[n, 4] sum[6] %2[i0, r0] / %3[i0] * %1[r0, i1]
%5 = view f32[4] %4[n - 1, i0]
output "all" = %2
output "last" = %5
)"),
            R"(
symbol n in [1, inf]
%0 = input "x" f32[n, 6]
%1 = input "w" f32[6, 4]
%2 = compute f32[n, 6] exp(%0[i0, i1])
%3 = compute f32[1] sum[6] %2[n - 1, r0]
%4 = compute f32[1, 4] sum[6] %2[n - 1, r0] / %3[0] * %1[r0, i1]
%5 = view f32[4] %4[0, i0]
output "all" = %2
output "last" = %5
)");
}

TEST(PushDownSlices, LeavesARowThatMayNotExistAndOneOfSeveral) {
  constexpr std::string_view text = R"(
%0 = input "x" f32[n, 6]
%1 = compute f32[n, 6] exp(%0[i0, i1])
%2 = compute f32[n] %1[0, 2] + %1[0, 3]
output "y" = %2
)";
  EXPECT_EQ(after({push_down_slices}, text), text);
}

}  // namespace
}  // namespace anyshape::graph
