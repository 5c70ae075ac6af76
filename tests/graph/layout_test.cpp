#include "graph/layout/layout.h"

#include "after.h"

namespace anyshape::graph {
namespace {

TEST(Layouts, StoreAVectorAxisInnermostAndLetThatOrderFlowOn) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, 3, w]
%1 = compute f32[n, 3, w] vector_axis 1 -%0[i0, i1, i2]
%2 = compute f32[n, 3, w] exp(%1[i0, i1, i2])
output "y" = %2
)";
  EXPECT_EQ(after({assign_layouts}, before), R"(
%0 = input "x" f32[n, 3, w] strides[3*w, w, 1]
%1 = compute f32[n, 3, w] strides[3*w, 1, 3] vector_axis 1 -%0[i0, i1, i2]
%2 = compute f32[n, 3, w] strides[3*w, 1, 3] exp(%1[i0, i1, i2])
%3 = contiguous f32[n, 3, w] strides[3*w, w, 1] %2
output "y" = %3
)");
}

TEST(Layouts, FollowATransposedOperand) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, 3]
%1 = compute f32[3, n] exp(%0[i1, i0])
output "y" = %1
)";
  EXPECT_EQ(after({assign_layouts}, before), R"(
%0 = input "x" f32[n, 3] strides[3, 1]
%1 = compute f32[3, n] strides[1, 3] exp(%0[i1, i0])
%2 = contiguous f32[3, n] strides[n, 1] %1
output "y" = %2
)");
}

TEST(Layouts, TransposeAConstantThatWouldBeReadAcrossItsRows) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, 4, 5]
%1 = constant f32[5, 4] {...}
%2 = compute f32[n, 4, 5] %0[i0, i1, i2] * %1[i2, i1]
output "y" = %2
)";
  EXPECT_EQ(after({assign_layouts}, before), R"(
%0 = input "x" f32[n, 4, 5] strides[20, 5, 1]
%1 = constant f32[5, 4] strides[4, 1] {...}
%2 = compute f32[5, 4] strides[1, 5] %1[i0, i1] reason "its user reads along axis 0"
%3 = compute f32[n, 4, 5] strides[20, 5, 1] %0[i0, i1, i2] * %2[i2, i1]
%4 = contiguous f32[n, 4, 5] strides[20, 5, 1] %3
output "y" = %4
)");
}

TEST(Layouts, GiveThePartsOfAConcatItsStridesAndCopyThoseThatCannotMove) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, 2]
%1 = compute f32[n, 2] exp(%0[i0, i1])
%2 = concat f32[n, 6] axis 1 %1, %0, %1
output "y" = %2
)";
  EXPECT_EQ(after({assign_layouts}, before), R"(
%0 = input "x" f32[n, 2] strides[2, 1]
%1 = compute f32[n, 2] strides[6, 1] exp(%0[i0, i1])
%2 = compute f32[n, 2] strides[6, 1] %0[i0, i1] reason "a concat's part is stored elsewhere"
%3 = compute f32[n, 2] strides[6, 1] %1[i0, i1] reason "a concat's part is stored elsewhere"
%4 = concat f32[n, 6] strides[6, 1] axis 1 %1, %2, %3
%5 = contiguous f32[n, 6] strides[6, 1] %4
output "y" = %5
)");
}

TEST(EliminateContiguous, DropsACopyThatOnlyOperationsRead) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, 3]
%1 = view f32[3, n] %0[i1, i0]
%2 = contiguous f32[3, n] %1
%3 = compute f32[3] sum[n] %2[i0, r0]
output "y" = %3
)";
  EXPECT_EQ(after({assign_layouts, eliminate_contiguous}, before), R"(
%0 = input "x" f32[n, 3] strides[3, 1]
%1 = view f32[3, n] %0[i1, i0]
%2 = compute f32[3] strides[1] sum[n] %1[i0, r0]
output "y" = %2
)");
}

TEST(EliminateContiguous, ComputesAReshapedOutputInPlace) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, 3]
%1 = compute f32[n, 3] exp(%0[i0, i1])
%2 = reshape f32[3*n] %1
output "y" = %2
)";
  EXPECT_EQ(after({assign_layouts, eliminate_contiguous}, before), R"(
%0 = input "x" f32[n, 3] strides[3, 1]
%1 = compute f32[n, 3] strides[3, 1] exp(%0[i0, i1])
%2 = reshape f32[3*n] %1
output "y" = %2
)");
}

TEST(EliminateContiguous, KeepsTheCopyOfAnOutputThatIsTransposedOrOnlyAPart) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[4, 3]
%1 = compute f32[4, 3] exp(%0[i0, i1])
%2 = view f32[3, 4] %1[i1, i0]
%3 = view f32[2, 3] %1[i0, i1]
output "transposed" = %2
output "part" = %3
)";
  EXPECT_EQ(after({assign_layouts, eliminate_contiguous}, before), R"(
%0 = input "x" f32[4, 3] strides[3, 1]
%1 = compute f32[4, 3] strides[3, 1] exp(%0[i0, i1])
%2 = view f32[3, 4] %1[i1, i0]
%3 = view f32[2, 3] %1[i0, i1]
%4 = contiguous f32[3, 4] strides[4, 1] %2 reason "an output is row-major, and its source is a view that is not"
%5 = contiguous f32[2, 3] strides[3, 1] %3 reason "the output is only a part of its source"
output "transposed" = %4
output "part" = %5
)");
}

TEST(EliminateContiguous, KeepsTheCopyOfAnOutputThatHasNoMemoryOfItsOwn) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n]
%1 = constant f32[2] {1.0, 2.0}
%2 = compute f32[n] exp(%0[i0])
output "input" = %0
output "constant" = %1
output "once" = %2
output "twice" = %2
)";
  EXPECT_EQ(after({assign_layouts, eliminate_contiguous}, before), R"(
%0 = input "x" f32[n] strides[1]
%1 = constant f32[2] strides[1] {1.0, 2.0}
%2 = compute f32[n] strides[1] exp(%0[i0])
%3 = contiguous f32[n] strides[1] %0 reason "the output is an input"
%4 = contiguous f32[2] strides[1] %1 reason "the output is a constant"
%5 = contiguous f32[n] strides[1] %2 reason "the output is also stored elsewhere"
output "input" = %3
output "constant" = %4
output "once" = %2
output "twice" = %5
)");
}

}  // namespace
}  // namespace anyshape::graph
