#include "schedule/restructure.h"

#include <gtest/gtest.h>

#include "ir_text/parse_function.h"
#include "tensor/groups.h"
#include "tensor/text/text.h"

namespace anyshape::schedule {
namespace {

TEST(CacheResult, AddsACopyWithTheResultsStrides) {
  tensor::Function group = tensor::parse_function(R"(
%0 = input "x" f32[n, 3, k]
%1 = compute f32[n, 3] strides[1, n] sum[k] %0[i0, i1, r0]
output "out" = %1
)");
  cache_result(group);
  EXPECT_EQ("\n" + tensor::to_string(group), R"(
%0 = input "x" f32[n, 3, k]
%1 = compute f32[n, 3] strides[1, n] sum[k] %0[i0, i1, r0]
%2 = compute f32[n, 3] strides[1, n] %1[i0, i1]
output "out" = %2
)");
}

TEST(SplitK, KeepsTheRolesAndGivesEachPieceItsOwn) {
  tensor::Function group = tensor::parse_function(R"(
%0 = input "a" f32[n, 8]
%1 = input "b" f32[1, 8, 4]
%2 = compute f32[n, 4] vector_axis 1 group contraction role contraction sum[8] %0[i0, r0] * %1[0, r0, i1]
output "out" = %2
)");
  cache_result(group);
  split_k(group, 2, 2, KSplit::blocked);
  EXPECT_EQ("\n" + tensor::to_string(group), R"(
%0 = input "a" f32[n, 8]
%1 = input "b" f32[1, 8, 4]
%2 = compute f32[n, 4, 2] strides[4, 1, 4*n] vector_axis 1 role partial sum[4] %0[i0, 4*i2 + r0] * %1[0, 4*i2 + r0, i1]
%3 = compute f32[n, 4] role reduction sum[2] %2[i0, i1, r0]
%4 = compute f32[n, 4] group contraction role epilogue %3[i0, i1]
output "out" = %4
)");
  const std::vector<graph::Group> pieces = cut_after_partial(group);
  ASSERT_EQ(pieces.size(), 2);
  EXPECT_EQ(tensor::kind_of(pieces[0].function), tensor::GroupKind::contraction);
  EXPECT_EQ(tensor::kind_of(pieces[1].function), tensor::GroupKind::stencil);
}

TEST(SplitK, FillsAShortLastPieceWithTheIdentity) {
  tensor::Function group = tensor::parse_function(R"(
%0 = input "x" f32[7]
%1 = compute f32[] max[7] %0[r0]
output "out" = %1
)");
  split_k(group, 1, 2, KSplit::blocked);
  EXPECT_EQ("\n" + tensor::to_string(group), R"(
%0 = input "x" f32[7]
%1 = compute f32[2] strides[1] role partial max[4] %0[4*i0 + r0 if 4*i0 + r0 < 7 else -inf]
%2 = compute f32[] role reduction max[2] %1[r0]
output "out" = %2
)");
}

TEST(FlattenAxes, FoldsAxesIntoTheLastAndRewritesTheirReaders) {
  tensor::Function group = tensor::parse_function(R"(
%0 = input "x" f32[h, w, 3]
%1 = compute f32[h, w, 3] exp(%0[i0, i1, i2])
%2 = compute f32[h, w, 3] -%1[i0, i1, i2]
output "out" = %2
)");
  flatten_axes(group, 1, {0, 1});
  EXPECT_EQ("\n" + tensor::to_string(group), R"(
%0 = input "x" f32[h, w, 3]
%1 = compute f32[1, h*w, 3] strides[3*h*w, 3, 1] exp(%0[i1/w, i1%w, i2])
%2 = compute f32[h, w, 3] -%1[0, i0*w + i1, i2]
output "out" = %2
)");
}

}  // namespace
}  // namespace anyshape::schedule
