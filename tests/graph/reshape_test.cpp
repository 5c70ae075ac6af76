#include "graph/layout/reshape.h"

#include "after.h"
#include "graph/analysis/axis_groups.h"

namespace anyshape::graph {
namespace {

// The offset of each element, in row-major order.
std::vector<int64_t> offsets_of(const tensor::Shape& shape, const tensor::Shape& strides) {
  std::vector<int64_t> offsets{0};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    std::vector<int64_t> finer;
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < shape[axis].offset(); ++i) {
        finer.push_back(offset + i * strides[axis].offset());
      }
    }
    offsets = std::move(finer);
  }
  return offsets;
}

tensor::Shape random_grouping(const std::vector<int>& factors, testing::Random& random) {
  tensor::Shape shape{1};
  for (const int factor : factors) {
    if (!random.one_in(3)) shape.emplace_back(1);
    shape.back() *= factor;
  }
  return shape;
}

TEST(LowerReshape, MergesAxesWhoseStridesNest) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[2, 3, 4, 5] strides[60, 1, 15, 3]
%1 = reshape f32[2, 3, 20] %0
output "y" = %1
)";
  EXPECT_EQ(after({lower_reshape}, before), R"(
%0 = input "x" f32[2, 3, 4, 5] strides[60, 1, 15, 3]
%1 = alias f32[2, 3, 20] strides[60, 1, 3] %0
output "y" = %1
)");
}

TEST(LowerReshape, CopiesInRowMajorOrderWhereTheAxesOfAGroupAreReordered) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[2, 3, 4, 5] strides[60, 1, 15, 3]
%1 = reshape f32[2, 60] %0
output "y" = %1
)";
  EXPECT_EQ(after({lower_reshape}, before), R"(
%0 = input "x" f32[2, 3, 4, 5] strides[60, 1, 15, 3]
%1 = compute f32[2, 3, 4, 5] strides[60, 20, 5, 1] %0[i0, i1, i2, i3] reason "no view of strides [60, 1, 15, 3] has the shape [2, 60]"
%2 = alias f32[2, 60] strides[60, 1] %1
output "y" = %2
)");
}

TEST(LowerReshape, CopiesInTheInputsAxisOrderWhereThatSurvivesTheReshape) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[2, 3, 4, 5] strides[90, 1, 18, 3]
%1 = reshape f32[2, 3, 20] %0
output "y" = %1
)";
  EXPECT_EQ(after({lower_reshape}, before), R"(
%0 = input "x" f32[2, 3, 4, 5] strides[90, 1, 18, 3]
%1 = compute f32[2, 3, 4, 5] strides[60, 1, 15, 3] %0[i0, i1, i2, i3] reason "no view of strides [90, 1, 18, 3] has the shape [2, 3, 20]"
%2 = alias f32[2, 3, 20] strides[60, 1, 3] %1
output "y" = %2
)");
}

TEST(LowerReshape, MergesBroadcastAxes) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[4]
%1 = view f32[2, 3, 4] %0[i2]
%2 = reshape f32[6, 4] %1
output "y" = %2
)";
  EXPECT_EQ(after({lower_reshape}, before), R"(
%0 = input "x" f32[4]
%1 = view f32[2, 3, 4] strides[0, 0, 1] %0[i2]
%2 = alias f32[6, 4] strides[0, 1] %1
output "y" = %2
)");
}

TEST(LowerReshape, CopiesToMergeABroadcastAxisWithAStoredOne) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[2, 3, 4] strides[0, 4, 1]
%1 = reshape f32[6, 4] %0
output "y" = %1
)";
  EXPECT_EQ(after({lower_reshape}, before), R"(
%0 = input "x" f32[2, 3, 4] strides[0, 4, 1]
%1 = compute f32[2, 3, 4] strides[12, 4, 1] %0[i0, i1, i2] reason "no view of strides [0, 4, 1] has the shape [6, 4]"
%2 = alias f32[6, 4] strides[4, 1] %1
output "y" = %2
)");
}

TEST(LowerReshape, IgnoresTheStrideOfAnAxisOfLengthOne) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[2, 3, 1, 4] strides[1, 8, 1, 2]
%1 = reshape f32[2, 12] %0
output "y" = %1
)";
  EXPECT_EQ(after({lower_reshape}, before), R"(
%0 = input "x" f32[2, 3, 1, 4] strides[1, 8, 1, 2]
%1 = alias f32[2, 12] strides[1, 2] %0
output "y" = %1
)");
}

TEST(LowerReshape, RegroupsASliceWithAStep) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[4, 6] strides[12, 2]
%1 = reshape f32[6, 4] %0
output "y" = %1
)";
  EXPECT_EQ(after({lower_reshape}, before), R"(
%0 = input "x" f32[4, 6] strides[12, 2]
%1 = alias f32[6, 4] strides[8, 2] %0
output "y" = %1
)");
}

TEST(LowerReshape, ProvesAViewOnSymbolicStrides) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, 3, s, 5] strides[15*s, 1, 15, 3]
%1 = reshape f32[n, 3, 5*s] %0
output "y" = %1
)";
  EXPECT_EQ(after({lower_reshape}, before), R"(
%0 = input "x" f32[n, 3, s, 5] strides[15*s, 1, 15, 3]
%1 = alias f32[n, 3, 5*s] strides[15*s, 1, 3] %0
output "y" = %1
)");
}

TEST(LowerReshape, CopiesWhereAViewHoldsOnlyForOneSize) {
  constexpr std::string_view before = R"(
symbol s in [0, 16]
%0 = input "x" f32[n, s, 8] strides[128, 8, 1]
%1 = reshape f32[n*s, 8] %0
output "y" = %1
)";
  EXPECT_EQ(after({lower_reshape}, before), R"(
symbol s in [0, 16]
%0 = input "x" f32[n, s, 8] strides[128, 8, 1]
%1 = compute f32[n, s, 8] strides[8*s, 8, 1] %0[i0, i1, i2] reason "no view of strides [128, 8, 1] has the shape [n*s, 8]"
%2 = alias f32[n*s, 8] strides[8, 1] %1
output "y" = %2
)");
}

TEST(LowerReshape, GoesByTheStridesOfAViewAndLetsThemFlowOn) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, 4, 6]
%1 = view f32[3, n, 4] %0[i1, i2, 2*i0 + 1]
%2 = reshape f32[3, 4*n] %1
%3 = view f32[4*n] %2[1, i0]
output "y" = %3
)";
  EXPECT_EQ(after({lower_reshape}, before), R"(
%0 = input "x" f32[n, 4, 6]
%1 = view f32[3, n, 4] strides[2, 24, 6] %0[i1, i2, 2*i0 + 1]
%2 = alias f32[3, 4*n] strides[2, 6] %1
%3 = view f32[4*n] strides[6] %2[1, i0]
output "y" = %3
)");
}

TEST(ReshapedStrides, ExistExactlyWhereSomeStridesReachTheSameElements) {
  for (const int seed : testing::seeds(2000)) {
    testing::Random random(seed);
    std::vector<int> factors(random.between(1, 5));
    for (int& factor : factors) factor = random.pick({1, 2, 2, 3});
    const tensor::Shape from = random_grouping(factors, random);
    const tensor::Shape to =
        random_grouping(random.one_in(4) ? random.shuffled(factors) : factors, random);
    tensor::Shape strides = random.one_in(2)
                                ? tensor::row_major_strides(from)
                                : tensor::packed_strides(from, random.permutation(from.size()));
    for (sym::Expr& stride : strides) stride *= random.pick({1, 1, 1, 1, 1, 1, 0, 2, -1});

    // The only candidate for each stride is the offset of the first step along its axis.
    const std::vector<int64_t> offsets = offsets_of(from, strides);
    tensor::Shape candidate = tensor::row_major_strides(to);
    for (sym::Expr& stride : candidate) stride = offsets[stride.offset() % offsets.size()];
    const auto found = reshaped_strides(from, strides, to);
    ASSERT_EQ(found.has_value(), offsets_of(to, candidate) == offsets) << "seed " << seed;
    ASSERT_TRUE(!found || tensor::same_strides(to, *found, candidate)) << "seed " << seed;
  }
}

}  // namespace
}  // namespace anyshape::graph
