#include "schedule/restructure.h"

#include <gtest/gtest.h>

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
