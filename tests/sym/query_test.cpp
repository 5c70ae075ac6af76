#include <gtest/gtest.h>

#include "support/errors.h"
#include "sym/formula.h"

namespace anyshape::sym::testing {
namespace {

using anyshape::testing::error_of;

class Query : public ::testing::Test, protected Symbols {};

TEST_F(Query, AStrideIsTheCoefficientOfALinearSymbol) {
  EXPECT_EQ(stride_of((n * x + 2 * x + y / 4).simplified, "x"), (n + 2).simplified);
  EXPECT_EQ(stride_of(y.simplified, "x"), 0);
}

TEST_F(Query, ASquaredOrNestedSymbolHasNoStride) {
  EXPECT_EQ(stride_of((x * x).simplified, "x"), std::nullopt);
  EXPECT_EQ(stride_of((x + x / 2).simplified, "x"), std::nullopt);
}

TEST_F(Query, DependenceLooksInsideAtomsButNotAtExtents) {
  EXPECT_TRUE(depends_on(min(y, x / 2).simplified, "x"));
  EXPECT_FALSE(depends_on(i.simplified, "n"));
}

TEST_F(Query, RangesAreTight) {
  EXPECT_EQ((2 * k + j).simplified.range(), (Range{-6, 11}));
  EXPECT_EQ((k / 2).simplified.range(), (Range{-2, 2}));
  EXPECT_EQ((x % 5).simplified.range(), (Range{0, 4}));
  EXPECT_EQ((j % n).simplified.range(), (Range{0, 3}));
  EXPECT_EQ(min(n, 512).simplified.range(), (Range{0, 512}));
  EXPECT_EQ(max(k, j).simplified.range(), (Range{0, 4}));
  EXPECT_EQ(select(x, j, -1).simplified.range(), (Range{-1, 3}));
  EXPECT_EQ(broadcast(p, q).simplified.range(), (Range{1, Range::highest}));
}

TEST_F(Query, RangesSaturateRatherThanWrap) {
  const Expr large = symbol("large", {int64_t{1} << 40, int64_t{1} << 41});
  EXPECT_GT((large * large).range().min, 0);
  EXPECT_EQ((large * large).range().max, Range::highest);
  EXPECT_EQ((1 - n).simplified.range(), (Range{Range::lowest, 1}));
}

TEST_F(Query, EvaluationBlamesTheInputForOverflowAndZeroDivisors) {
  const Values values{{"n", int64_t{1} << 40}, {"m", 0}};
  EXPECT_EQ(error_of(ErrorCode::invalid_input, [&] { evaluate((n * n).simplified, values); }),
            "a size overflows: 1099511627776 * 1099511627776");
  EXPECT_EQ(error_of(ErrorCode::invalid_input, [&] { evaluate((n / m).simplified, values); }),
            "a size is divided by zero");
}

}  // namespace
}  // namespace anyshape::sym::testing
