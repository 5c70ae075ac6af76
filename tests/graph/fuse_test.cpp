#include "graph/fuse/fuse.h"

#include "after.h"
#include "ir_text/parse_function.h"

namespace anyshape::graph {
namespace {

std::string groups_of(std::string_view text) {
  std::string result;
  for (const Group& group : extract_groups(tensor::parse_function(text))) {
    result += "\n%" + std::to_string(group.result) + " from";
    for (const tensor::Value operand : group.operands) result += " %" + std::to_string(operand);
    result += ":\n" + tensor::to_string(group.function);
  }
  return result;
}

TEST(Fuse, GivesAContractionItsEpilogue) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, 5]
%1 = constant f32[2, 5, 4] {...}
%2 = input "bias" f32[7]
%3 = compute f32[n, 7] vector_axis 1 sum[5] %0[i0, r0] * %1[i1/4, r0, i1%4]
%4 = compute f32[n, 7] %3[i0, i1] + %2[i1]
%5 = compute f32[n, 7] max(%4[i0, i1], 0.0)
output "y" = %5
)";
  EXPECT_EQ(after({fuse}, before), R"(
%0 = input "x" f32[n, 5]
%1 = constant f32[2, 5, 4] {...}
%2 = input "bias" f32[7]
%3 = compute f32[n, 7] vector_axis 1 fused_into %4 role contraction sum[5] %0[i0, r0] * %1[i1/4, r0, i1%4]
%4 = compute f32[n, 7] group contraction role epilogue max(%3[i0, i1] + %2[i1], 0.0)
output "y" = %4
)");
}

TEST(Fuse, StoresAContractionThatIsNeededElsewhereToo) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, 5]
%1 = constant f32[2, 5, 4] {...}
%2 = compute f32[n, 7] vector_axis 1 sum[5] %0[i0, r0] * %1[i1/4, r0, i1%4]
%3 = compute f32[n, 7] max(%2[i0, i1], 0.0)
output "a" = %2
output "b" = %3
)";
  EXPECT_EQ(after({fuse}, before), R"(
%0 = input "x" f32[n, 5]
%1 = constant f32[2, 5, 4] {...}
%2 = compute f32[n, 7] vector_axis 1 group contraction role contraction sum[5] %0[i0, r0] * %1[i1/4, r0, i1%4]
%3 = compute f32[n, 7] group map max(%2[i0, i1], 0.0)
output "a" = %2
output "b" = %3
)");
}

TEST(Fuse, GivesAColumnReductionItsEpilogue) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, m]
%1 = compute f32[m] sum[n] %0[r0, i0]
%2 = compute f32[m] %1[i0] * 0.5
output "y" = %2
)";
  EXPECT_EQ(after({fuse}, before), R"(
%0 = input "x" f32[n, m]
%1 = compute f32[m] fused_into %2 role reduction sum[n] %0[r0, i0]
%2 = compute f32[m] group stencil role epilogue %1[i0] * 0.5
output "y" = %2
)");
}

TEST(Fuse, MakesOneKernelOfASoftmax) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, m]
%1 = compute f32[n] max[m] %0[i0, r0]
%2 = compute f32[n, m] %0[i0, i1] - %1[i0]
%3 = compute f32[n, m] exp(%2[i0, i1])
%4 = compute f32[n] sum[m] %3[i0, r0]
%5 = compute f32[n, m] %3[i0, i1] / %4[i0]
output "y" = %5
)";
  EXPECT_EQ(after({fuse}, before), R"(
%0 = input "x" f32[n, m]
%1 = compute f32[n] fused_into %4 role statistic max[m] %0[i0, r0]
%2 = compute f32[n, m] fused_into %4 exp(%0[i0, i1] - %1[i0])
%3 = compute f32[n] fused_into %4 role statistic sum[m] %2[i0, r0]
%4 = compute f32[n, m] group rows %2[i0, i1] / %3[i0]
output "y" = %4
)");
}

TEST(Fuse, MakesOneKernelOfANormAndTheSumBeforeIt) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, 16]
%1 = input "skip" f32[n, 16]
%2 = compute f32[n, 16] %0[i0, i1] + %1[i0, i1]
%3 = compute f32[n] sum[16] %2[i0, r0]
%4 = compute f32[n, 16] %2[i0, i1] - %3[i0] / 16.0
%5 = compute f32[n, 16] %4[i0, i1] * %4[i0, i1]
%6 = compute f32[n] sum[16] %5[i0, r0]
%7 = compute f32[n] sqrt(%6[i0] / 16.0 + 0.5)
%8 = compute f32[n, 16] %4[i0, i1] / %7[i0]
output "y" = %8
)";
  EXPECT_EQ(after({fuse}, before), R"(
%0 = input "x" f32[n, 16]
%1 = input "skip" f32[n, 16]
%2 = compute f32[n, 16] fused_into %7 %0[i0, i1] + %1[i0, i1]
%3 = compute f32[n] fused_into %7 role statistic sum[16] %2[i0, r0]
%4 = compute f32[n, 16] fused_into %7 %2[i0, i1] - %3[i0] / 16.0
%5 = compute f32[n] fused_into %7 role statistic sum[16] %4[i0, r0] * %4[i0, r0]
%6 = compute f32[n] fused_into %7 sqrt(%5[i0] / 16.0 + 0.5)
%7 = compute f32[n, 16] group rows %4[i0, i1] / %6[i0]
output "y" = %7
)");
}

TEST(Fuse, LeavesOutAStatisticThatIsReadInAnotherRow) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, n]
%1 = compute f32[n] sum[n] %0[i0, r0]
%2 = compute f32[n, n] %0[i0, i1] * %1[i0] * %1[i1]
output "y" = %2
)";
  EXPECT_EQ(after({fuse}, before), R"(
%0 = input "x" f32[n, n]
%1 = compute f32[n] group reduction role reduction sum[n] %0[i0, r0]
%2 = compute f32[n, n] group map %0[i0, i1] * %1[i0] * %1[i1]
output "y" = %2
)");
}

TEST(Fuse, ChainsTheProductsOfAttentionWithTheirPanels) {
  constexpr std::string_view before = R"(
%0 = input "q" f32[b, n, 4]
%1 = input "k" f32[b, m, 4]
%2 = input "v" f32[b, m, 4]
%3 = compute f32[b, (m + 3)/4, 4, 4] vector_axis 3 %1[i0, 4*i1 + i3, i2 if 4*i1 + i3 < m]
%4 = compute f32[b, n, m] vector_axis 2 sum[4] %0[i0, i1, r0] * %3[i0, i2/4, r0, i2%4]
%5 = compute f32[b, n, m] exp(%4[i0, i1, i2])
%6 = compute f32[b, n] sum[m] %5[i0, i1, r0]
%7 = compute f32[b, n, m] %5[i0, i1, i2] / %6[i0, i1]
%8 = compute f32[b, 1, m, 4] vector_axis 3 %2[i0, i2, i3]
%9 = compute f32[b, n, 4] vector_axis 2 sum[m] %7[i0, i1, r0] * %8[i0, 0, r0, i2]
output "y" = %9
)";
  EXPECT_EQ(after({fuse}, before), R"(
%0 = input "q" f32[b, n, 4]
%1 = input "k" f32[b, m, 4]
%2 = input "v" f32[b, m, 4]
%3 = compute f32[b, (m + 3)/4, 4, 4] vector_axis 3 fused_into %9 role panels %1[i0, 4*i1 + i3, i2 if 4*i1 + i3 < m]
%4 = compute f32[b, n, m] vector_axis 2 fused_into %9 role prologue_contraction sum[4] %0[i0, i1, r0] * %3[i0, i2/4, r0, i2%4]
%5 = compute f32[b, n, m] fused_into %9 exp(%4[i0, i1, i2])
%6 = compute f32[b, n] fused_into %9 role statistic sum[m] %5[i0, i1, r0]
%7 = compute f32[b, n, m] fused_into %9 %5[i0, i1, i2] / %6[i0, i1]
%8 = compute f32[b, 1, m, 4] vector_axis 3 fused_into %9 role panels %2[i0, i2, i3]
%9 = compute f32[b, n, 4] vector_axis 2 group chain role contraction sum[m] %7[i0, i1, r0] * %8[i0, 0, r0, i2]
output "y" = %9
)");
}

TEST(ExtractGroups, GivesEachKernelItsStoredOperandsAsInputs) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, 4]
%1 = compute f32[n] fused_into %3 sum[4] %0[i0, r0]
%2 = compute f32[n, 4] strides[1, n] exp(%0[i0, i1])
%3 = compute f32[n, 4] %2[i0, i1] / %1[i0]
output "y" = %3
)";
  EXPECT_EQ(groups_of(before), R"(
%2 from %0:
%0 = input "in0" f32[n, 4] strides[4, 1]
%1 = compute f32[n, 4] strides[1, n] exp(%0[i0, i1])
output "out" = %1

%3 from %0 %2:
%0 = input "in0" f32[n, 4] strides[4, 1]
%1 = input "in1" f32[n, 4] strides[1, n]
%2 = compute f32[n] sum[4] %0[i0, r0]
%3 = compute f32[n, 4] %1[i0, i1] / %2[i0]
output "out" = %3
)");
}

}  // namespace
}  // namespace anyshape::graph
