#include "graph/fuse/hoist.h"

#include <gtest/gtest.h>

#include "ir_text/parse_function.h"
#include "tensor/text/text.h"
#include "tensor/verify.h"

namespace anyshape::graph {
namespace {

std::string hoisted(std::string_view text) {
  tensor::Function run = tensor::parse_function(text);
  const tensor::Function prepare = hoist_constants(run);
  tensor::verify(prepare);
  tensor::verify(run);
  return "\nprepare:\n" + tensor::to_string(prepare) + "run:\n" + tensor::to_string(run);
}

TEST(Hoist, MovesWorkOnConstantsAndKeepsTheStridesOfItsResult) {
  constexpr std::string_view before = R"(
%0 = constant f32[4, 5] {...}
%1 = compute f32[4, 5] exp(%0[i0, i1])
%2 = compute f32[4, 5] strides[1, 4] -%1[i0, i1]
%3 = input "x" f32[n, 4]
%4 = view f32[4] %2[i0, 2]
%5 = compute f32[n, 4] %3[i0, i1] * %4[i1] + %0[i1, 0]
output "y" = %5
)";
  EXPECT_EQ(hoisted(before), R"(
prepare:
%0 = constant f32[4, 5] {...}
%1 = compute f32[4, 5] exp(%0[i0, i1])
%2 = compute f32[4, 5] strides[1, 4] -%1[i0, i1]
output "prepared0" = %2
run:
%0 = input "x" f32[n, 4]
%1 = constant f32[4, 5] {...}
%2 = input "prepared0" f32[4, 5] strides[1, 4]
%3 = view f32[4] %2[i0, 2]
%4 = compute f32[n, 4] %0[i0, i1] * %3[i1] + %1[i1, 0]
output "y" = %4
)");
}

TEST(Hoist, LeavesWhatDependsOnASize) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n]
%1 = constant f32[2] {1.0, 2.0}
%2 = compute f32[2] %1[i0] * f32(index(n))
%3 = compute f32[n] sum[2] %0[i0] * %2[r0]
output "y" = %3
)";
  EXPECT_EQ(hoisted(before), R"(
prepare:
run:
%0 = input "x" f32[n]
%1 = constant f32[2] {1.0, 2.0}
%2 = compute f32[2] %1[i0] * f32(index(n))
%3 = compute f32[n] sum[2] %0[i0] * %2[r0]
output "y" = %3
)");
}

TEST(Hoist, LeavesTheLastWriteIntoAnOutputOrAConcatOfTheRun) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n]
%1 = constant f32[2] {1.0, 2.0}
%2 = compute f32[2] exp(%1[i0])
%3 = compute f32[2] %2[i0]
%4 = compute f32[n] -%0[i0]
%5 = concat f32[n + 2] axis 0 %3, %4
%6 = compute f32[2] -%2[i0]
output "joined" = %5
output "constant" = %6
)";
  EXPECT_EQ(hoisted(before), R"(
prepare:
%0 = constant f32[2] {1.0, 2.0}
%1 = compute f32[2] exp(%0[i0])
output "prepared0" = %1
run:
%0 = input "x" f32[n]
%1 = input "prepared0" f32[2]
%2 = compute f32[2] %1[i0]
%3 = compute f32[n] -%0[i0]
%4 = concat f32[n + 2] axis 0 %2, %3
%5 = compute f32[2] -%1[i0]
output "joined" = %4
output "constant" = %5
)");
}

}  // namespace
}  // namespace anyshape::graph
