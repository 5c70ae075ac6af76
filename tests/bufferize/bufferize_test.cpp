#include <gtest/gtest.h>

#include "bufferize/reported.h"
#include "support/errors.h"

namespace anyshape::bufferize {
namespace {

std::string refusal(std::string_view text) {
  return testing::error_of(ErrorCode::internal, [&] { buffers_of(text); });
}

TEST(Bufferize, GivesEachStoredValueABuffer) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n]
%1 = constant f32[2] {1.0, 2.0}
%2 = compute f32[n] exp(%0[i0])
%3 = compute f64[n] f64(%2[i0])
%4 = compute f32[n] f32(%3[i0]) + %1[1]
%5 = compute f32[n] %4[i0] * %2[i0]
output "y" = %5
)";
  EXPECT_EQ(buffers_of(before), R"(
input 0, 4*n bytes: %0
weight 0, 8 bytes: %1
arena, 4*n bytes: %2
arena, 8*n bytes: %3
arena, 4*n bytes: %4
output 0, 4*n bytes: %5
)");
}

TEST(Bufferize, GivesAFusedValueNoMemory) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, 4]
%1 = compute f32[n, 4] exp(%0[i0, i1])
%2 = compute f32[n] fused_into %4 sum[4] %1[i0, r0]
%3 = compute f32[n, 4] -%0[i0, i1]
%4 = compute f32[n, 4] %3[i0, i1] / %2[i0]
output "y" = %4
)";
  EXPECT_EQ(buffers_of(before), R"(
input 0, 16*n bytes: %0
arena, 16*n bytes: %1
arena, 16*n bytes: %3
output 0, 16*n bytes: %4
)");
}

TEST(Bufferize, PutsViewsAndAliasesInTheirOperandsBuffer) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, 3, 4]
%1 = compute f32[n, 3, 4] exp(%0[i0, i1, i2])
%2 = view f32[n, 2, 4] strides[12, 4, 1] %1[i0, i1 + 1, i2]
%3 = alias f32[n, 8] strides[12, 1] %2
%4 = compute f32[n] -%0[i0, 0, 0]
%5 = compute f32[n, 8] %3[i0, i1] * %4[i0]
output "y" = %5
)";
  EXPECT_EQ(buffers_of(before), R"(
input 0, 48*n bytes: %0
arena, 48*n bytes: %1 %2@(16) %3@(16)
arena, 4*n bytes: %4
output 0, 32*n bytes: %5
)");
}

TEST(Bufferize, WritesThePartsOfAConcatIntoItsSlices) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[2, n]
%1 = compute f32[2, n] strides[2*n, 1] exp(%0[i0, i1])
%2 = compute f32[2, n] strides[2*n, 1] -%1[i0, i1]
%3 = concat f32[2, 2*n] axis 1 %1, %2
%4 = compute f32[2] sum[2*n] %3[i0, r0]
output "y" = %4
)";
  EXPECT_EQ(buffers_of(before), R"(
input 0, 8*n bytes: %0
arena, 16*n bytes: %1 %2@(4*n) %3
output 0, 8 bytes: %4
)");
}

TEST(Bufferize, ComputesTheOperandOfAnAliasedOutputInTheCallersMemory) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, 3]
%1 = compute f32[n, 3] exp(%0[i0, i1])
%2 = alias f32[3*n] strides[1] %1
output "y" = %2
)";
  EXPECT_EQ(buffers_of(before), R"(
input 0, 12*n bytes: %0
output 0, 12*n bytes: %1 %2
)");
}

TEST(Bufferize, RefusesAPartThatDoesNotHaveTheStridesOfItsConcat) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[2, 2]
%1 = compute f32[2, 2] exp(%0[i0, i1])
%2 = compute f32[2, 2] -%0[i0, i1]
%3 = concat f32[2, 4] axis 1 %1, %2
output "y" = %3
)";
  EXPECT_EQ(refusal(before), "internal error: %1 cannot be written into its place in %3");
}

}  // namespace
}  // namespace anyshape::bufferize
