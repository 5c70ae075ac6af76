#include "graph/select/select.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "after.h"
#include "graph/analysis/contraction.h"

namespace anyshape::graph {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

target::Target target() { return target::parse_target("x86-64-v3"); }

std::string selected(std::string_view text, bool fast_math = true) {
  const Pass select = [&](tensor::Function& function) {
    select_algorithms(function, target(), fast_math);
  };
  return after({select}, text);
}

constexpr std::string_view convolution = R"(
%0 = input "x" f32[1, 32, h, w]
%1 = constant f32[32, 32, 3, 3] {...}
%2 = compute f32[1, 32, max(h - 2, 0), max(w - 2, 0)] sum[3, 3, 32] %0[0, r2, i2 + r0, i3 + r1] * %1[i1, r2, r0, r1]
output "y" = %2
)";

TEST(Select, PacksColumnsIntoPanelsAndFillsTheLastWithZeros) {
  constexpr std::string_view before = R"(
%0 = input "a" f32[b, m, k]
%1 = input "b" f32[b, k, n]
%2 = compute f32[b, m, n] sum[k] %0[i0, i1, r0] * %1[i0, r0, i2]
output "y" = %2
)";
  constexpr std::string_view expected = R"(
%0 = input "a" f32[b, m, k]
%1 = input "b" f32[b, k, n]
%2 = compute f32[b, (n + {1})/{0}, k, {0}] vector_axis 3 %1[i0, i2, {0}*i1 + i3 if {0}*i1 + i3 < n]
%3 = compute f32[b, m, n] vector_axis 2 sum[k] %0[i0, i1, r0] * %2[i0, i2/{0}, r0, i2%{0}]
output "y" = %3
)";
  const int64_t width = panel_width(target(), sym::symbol("n"));
  EXPECT_EQ(selected(before), fmt::format(expected, width, width - 1));
}

TEST(Select, TakesTheColumnsFromAConstantOnEitherSide) {
  EXPECT_THAT(selected(R"(
%0 = input "x" f32[5, n]
%1 = constant f32[64, 5] {...}
%2 = compute f32[64, n] sum[5] %1[i0, r0] * %0[r0, i1]
output "y" = %2
)"),
              HasSubstr("%3 = compute f32[64, n] vector_axis 0 sum[5] %0[r0, i1] * %2["));
}

TEST(Select, PacksProductsOfFloat64AndOfWideIntegers) {
  for (const char* type : {"f64", "i32", "i64"}) {
    const std::string text = selected(fmt::format(R"(
%0 = input "x" {0}[n, k]
%1 = compute {0}[n, n] sum[k] %0[i0, r0] * %0[i1, r0]
output "y" = %1
)",
                                                  type));
    EXPECT_THAT(text, HasSubstr(fmt::format("{}[n, n] vector_axis 1 sum[k]", type)));
  }
}

TEST(Select, LeavesASumWithoutColumns) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, k]
%1 = compute f32[n] sum[k] %0[i0, r0] * %0[i0, r0]
output "y" = %1
)";
  EXPECT_EQ(selected(before), before);
}

TEST(Select, LetsEachPanelOfAGroupedConvolutionFindItsGroup) {
  const std::string text = selected(R"(
%0 = input "x" f32[6, n]
%1 = constant f32[32, 3] {...}
%2 = compute f32[32, n] sum[3] %0[3*(i0/16) + r0, i1] * %1[i0, r0]
output "y" = %2
)");
  EXPECT_THAT(text,
              HasSubstr("%3 = compute f32[32, n] vector_axis 0 sum[3] %0[r0 + 3*(i0/16), i1]"));
}

TEST(Select, SplitsGroupsThatAPanelWouldStraddleIntoABatchAxis) {
  const std::string text = selected(R"(
%0 = input "x" f32[6, n]
%1 = constant f32[26, 3] {...}
%2 = compute f32[26, n] sum[3] %0[3*(i0/13) + r0, i1] * %1[i0, r0]
output "y" = %2
)");
  EXPECT_THAT(text, HasSubstr("%3 = compute f32[2, 13, n] vector_axis 1 sum[3] %0[3*i0 + r0, i2]"));
  EXPECT_THAT(text, HasSubstr("%4 = reshape f32[26, n] %3"));
}

TEST(Select, TakesWinogradsWayOnlyWithFastMaths) {
  EXPECT_THAT(selected(convolution), HasSubstr("choose("));
  EXPECT_THAT(selected(convolution, false), Not(HasSubstr("choose(")));
}

}  // namespace
}  // namespace anyshape::graph
