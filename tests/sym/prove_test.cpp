// One test for each rule of the prover: what it shows, and the near miss that it must not.

#include "sym/prove.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "sym/formula.h"

namespace anyshape::sym::testing {
namespace {

class Prove : public ::testing::Test, protected Symbols {
 protected:
  static bool is_ever_negative(const Formula& formula) {
    return std::any_of(samples().begin(), samples().end(), [&](const Values& values) {
      return formula.meaning(values).value_or(0) < 0;
    });
  }

  /// `lesser` ≤ `greater` is true and is proved, while `lesser` < `greater` is neither.
  static void expect_tight(const Formula& lesser, const Formula& greater) {
    SCOPED_TRACE(lesser.written + " <= " + greater.written);
    EXPECT_EQ(less_equal(lesser.simplified, greater.simplified), Answer::yes);
    EXPECT_EQ(less(greater.simplified, lesser.simplified), Answer::no);
    EXPECT_FALSE(is_ever_negative(greater - lesser));
    EXPECT_NE(less(lesser.simplified, greater.simplified), Answer::yes);
    EXPECT_TRUE(is_ever_negative(greater - lesser - 1));
  }
};

TEST_F(Prove, ByRanges) {
  expect_tight(0, n * m);
  expect_tight(k * j, 12);
  expect_tight(-9, k * j);
}

TEST_F(Prove, ByTheDifference) { expect_tight(x + 1, x + p); }

TEST_F(Prove, AnIndexIsBelowItsExtent) {
  expect_tight(i, n - 1);
  expect_tight(4 * i + j, 4 * n - 1);
  expect_tight(m * i + m, m * n);
}

TEST_F(Prove, AMinimumIsAtMostEitherOperand) {
  expect_tight(min(x, y), x);
  expect_tight(min(x, y), y);
}

TEST_F(Prove, AMinimumIsAtLeastWhatBothOperandsAre) { expect_tight(x, min(x + n, x + m)); }

TEST_F(Prove, AMaximumIsAtLeastEitherOperand) {
  expect_tight(x, max(x, y));
  expect_tight(y, max(x, y));
}

TEST_F(Prove, AMaximumIsAtMostWhatBothOperandsAre) { expect_tight(max(x - n, x - m), x); }

TEST_F(Prove, ASelectIsOneOfItsSides) { expect_tight(x, select(y, x + n, x + 1)); }

TEST_F(Prove, ABroadcastIsOneOfItsOperands) { expect_tight(broadcast(n, m), n + m); }

TEST_F(Prove, ARemainderIsBelowItsDivisor) { expect_tight(x % n, n - 1); }

TEST_F(Prove, ARemainderIsAtMostANonnegativeDividend) {
  expect_tight(n % m, n);
  EXPECT_EQ(less_equal((x % 4).simplified, x.simplified), Answer::unknown);
}

TEST_F(Prove, AQuotientRoundsDown) {
  expect_tight(x / 4 * 4, x);
  expect_tight(i / 4, (n - 1) / 4);
}

TEST_F(Prove, AQuotientLosesLessThanOne) {
  expect_tight(x - 3, x / 4 * 4);
  expect_tight(x, round_up(x, 8));
}

TEST_F(Prove, AQuotientByASymbol) { expect_tight(i / p, n - 1); }

TEST_F(Prove, ALowerBoundCancels) { expect_tight(n, n * p); }

TEST_F(Prove, ALowerBoundCancelsUnderAProvedCoefficient) { expect_tight(n - i, p * (n - i)); }

TEST_F(Prove, AnUpperBoundCancels) { expect_tight(k * n, 4 * n); }

TEST_F(Prove, EqualityByFormOrByBothBounds) {
  EXPECT_EQ(equal((x + y).simplified, (y + x).simplified), Answer::yes);
  const Formula shifted = min(x + 1, y + 1);
  EXPECT_EQ(equal(shifted.simplified, (min(x, y) + 1).simplified), Answer::yes);
  EXPECT_FALSE(is_ever_negative(-(shifted - min(x, y) - 1) * (shifted - min(x, y) - 1)));
}

TEST_F(Prove, InequalityByAGap) {
  EXPECT_EQ(equal(n.simplified, -1), Answer::no);
  EXPECT_EQ(equal(n.simplified, i.simplified), Answer::no);
}

TEST_F(Prove, NothingThatDependsOnTheValues) {
  EXPECT_EQ(equal(n.simplified, m.simplified), Answer::unknown);
  EXPECT_EQ(less(n.simplified, 512), Answer::unknown);
  EXPECT_EQ(holds(x.simplified), Answer::unknown);
  EXPECT_FALSE(proves_nonnegative((n - 1).simplified));
}

TEST_F(Prove, NothingWhereTheDifferenceOverflows) {
  EXPECT_EQ(less(x.simplified * Range::highest, x.simplified * -Range::highest), Answer::unknown);
}

TEST_F(Prove, GivesUpInTime) {
  Expr sum = -1;
  for (int shift = 0; shift < 40; ++shift) sum += max(x + shift, y).simplified;
  EXPECT_EQ(holds(sum), Answer::unknown);
}

}  // namespace
}  // namespace anyshape::sym::testing
