// One test for each rule of the simplifier: that it fires, and that it keeps every value.

#include <gtest/gtest.h>

#include <algorithm>

#include "base/error.h"
#include "sym/formula.h"
#include "sym/text.h"

namespace anyshape::sym::testing {
namespace {

class Rule : public ::testing::Test, protected Symbols {
 protected:
  static void expect_form(const Formula& formula, std::string_view form) {
    EXPECT_EQ(sym::to_string(formula.simplified), form) << formula.written;
    EXPECT_EQ(disagreement(formula, samples().size()), "");
    const auto is_defined = [&](const Values& values) { return formula.meaning(values); };
    EXPECT_GE(std::count_if(samples().begin(), samples().end(), is_defined), 20) << formula.written;
  }
};

using Ring = Rule;

TEST_F(Ring, FoldsConstants) { expect_form(Formula(3) * 4 - 20, "-8"); }

TEST_F(Ring, DropsAnAddedZero) { expect_form(0 + x + 0, "x"); }

TEST_F(Ring, DropsAFactorOfOne) { expect_form(1 * x * 1, "x"); }

TEST_F(Ring, DropsATermWithAFactorOfZero) { expect_form((x + 1) * 0 + y, "y"); }

TEST_F(Ring, CombinesLikeTerms) { expect_form(2 * x + y + 3 * x, "5*x + y"); }

TEST_F(Ring, CancelsOppositeTerms) { expect_form((m + n) - m, "n"); }

TEST_F(Ring, OrdersTermsAndFactors) { expect_form(1 + y + y * x + x + x * y, "2*x*y + x + y + 1"); }

TEST_F(Ring, DistributesProducts) { expect_form((x + 1) * (x - y), "x*x - x*y + x - y"); }

TEST_F(Ring, DistributesNegation) { expect_form(-(x - 2), "-x + 2"); }

TEST_F(Ring, TreatsEqualAtomsAsOne) { expect_form(x / 3 + y - x / 3, "y"); }

TEST_F(Ring, MultipliesAList) {
  EXPECT_EQ(product(std::vector<Expr>{}), 1);
  EXPECT_EQ(product(std::vector<Expr>{2, n.simplified, 3}), (6 * n).simplified);
}

TEST_F(Ring, TakesASymbolOfOneValueAsThatConstant) { EXPECT_EQ(symbol("c", {7, 7}), 7); }

TEST_F(Ring, TakesAnIndexOfExtentOneAsZero) {
  EXPECT_EQ(index("c", 1), 0);
  EXPECT_EQ(index("c", min(n, 1).simplified), 0);
}

TEST_F(Ring, RefusesACoefficientThatOverflows) {
  EXPECT_THROW(x.simplified * Range::highest * 2, Error);
  EXPECT_THROW(x.simplified + Range::highest + 1, Error);
}

using Quotient = Rule;

TEST_F(Quotient, OfConstantsRoundsDown) {
  expect_form(Formula(7) / 2, "3");
  expect_form(Formula(-7) / 2, "-4");
  expect_form(Formula(7) / -2, "-4");
  expect_form(Formula(-7) / -2, "3");
}

TEST_F(Quotient, ByOneIsTheDividend) { expect_form(x / 1, "x"); }

TEST_F(Quotient, OfZeroIsZero) { expect_form(0 / x, "0"); }

TEST_F(Quotient, ByANegativeConstantNegatesBoth) { expect_form(x / -2, "(-x)/2"); }

TEST_F(Quotient, TakesOutMultiplesOfAConstant) {
  expect_form((8 * x + y + 9) / 4, "2*x + (y + 1)/4 + 2");
  expect_form((y - 1) / 4, "(y + 3)/4 - 1");
}

TEST_F(Quotient, IsExactForASymbolicFactor) {
  expect_form(384 * n * m / (32 * m), "12*n");
  expect_form((x * x - 1) / (x + 1), "x - 1");
}

TEST_F(Quotient, TakesOutMultiplesOfASymbol) { expect_form((x * n + m) / n, "x + m/n"); }

TEST_F(Quotient, KeepsMultiplesOfASymbolIfTheRestMayBeNegative) {
  expect_form((n + p - 1) / p, "(n + p - 1)/p");
}

TEST_F(Quotient, IsFixedByBounds) {
  expect_form((4 * x + j) / 4, "x");
  expect_form((-j - 1) / 4, "-1");
}

TEST_F(Quotient, OfAnIndexByItsExtentIsZero) { expect_form((x * n + i) / n, "x"); }

TEST_F(Quotient, CancelsACommonConstant) { expect_form(6 * x / 4, "(3*x)/2"); }

TEST_F(Quotient, DropsALowDigit) {
  expect_form((4 * x + j) / 12, "x/3");
  expect_form((4 * x + j) / (4 * m), "x/m");
}

TEST_F(Quotient, KeepsALowDigitIfTheDivisorMayBeNegative) {
  expect_form((4 * x + j) / (4 * y), "(j + 4*x)/(4*y)");
  expect_form((4 * x + j) % (4 * y), "(j + 4*x)%(4*y)");
}

TEST_F(Quotient, DropsALowDigitInASymbolicBase) { expect_form((n * x + i) / (n * m), "x/m"); }

TEST_F(Quotient, KeepsADigitThatMayCarry) { expect_form((2 * x + j) / 6, "(j + 2*x)/6"); }

TEST_F(Quotient, OfAQuotientIsOneDivision) {
  expect_form(x / 2 / 3, "x/6");
  expect_form((x / 2 + 1) / 2, "(x + 2)/4");
}

TEST_F(Quotient, RoundedUpIsExactWhereItCanBe) { expect_form(ceil_div(n * p, p), "n"); }

TEST_F(Quotient, RoundedUpAddsTheDivisorLessOne) {
  expect_form(ceil_div(x, 4), "(x + 3)/4");
  expect_form(round_up(x, 4), "4*((x + 3)/4)");
}

TEST_F(Quotient, ExactOnlyIfNothingIsLeft) {
  EXPECT_EQ(exact_div((6 * n * m + 2 * m).simplified, (2 * m).simplified), (3 * n + 1).simplified);
  EXPECT_EQ(exact_div((6 * n + 1).simplified, 2), std::nullopt);
  EXPECT_EQ(exact_div(n.simplified, m.simplified), std::nullopt);
  EXPECT_EQ(exact_div(n.simplified, 0), std::nullopt);
}

TEST_F(Quotient, ByTheConstantZeroIsRefused) {
  EXPECT_THROW(x / 0, Error);
  EXPECT_THROW(x % 0, Error);
}

using Remainder = Rule;

TEST_F(Remainder, OfConstantsHasTheSignOfTheDivisor) {
  expect_form(Formula(-7) % 3, "2");
  expect_form(Formula(7) % -3, "-2");
}

TEST_F(Remainder, ByOneIsZero) { expect_form(x % 1, "0"); }

TEST_F(Remainder, ByANegativeConstantNegatesAll) { expect_form(x % -3, "-((-x)%3)"); }

TEST_F(Remainder, DropsMultiplesOfAConstant) { expect_form((8 * x + y + 9) % 4, "(y + 1)%4"); }

TEST_F(Remainder, DropsMultiplesOfASymbol) {
  expect_form(x * y % y, "0");
  expect_form((x * n + m) % n, "m%n");
}

TEST_F(Remainder, IsFixedByBounds) {
  expect_form((4 * x + j) % 4, "j");
  expect_form((-j - 1) % 4, "-j + 3");
  expect_form((j / 3 * 5 + 9 * min(p, 2)) % 24, "5*(j/3) + 9*min(p, 2)");
  expect_form((-min(p, 3)) % 8, "-min(p, 3) + 8");
}

TEST_F(Remainder, OfAnIndexByItsExtentIsTheIndex) { expect_form((x * n + i) % n, "i"); }

TEST_F(Remainder, TakesOutACommonConstant) { expect_form(6 * x % 4, "2*((3*x)%2)"); }

TEST_F(Remainder, TakesOutALowDigit) { expect_form((4 * x + j) % 12, "j + 4*(x%3)"); }

TEST_F(Remainder, TakesOutALowDigitInASymbolicBase) {
  expect_form((n * x + i) % (n * m), "n*(x%m) + i");
}

TEST_F(Remainder, OfARemainderByAMultipleIsOneRemainder) {
  expect_form(x % 12 % 4, "x%4");
  expect_form(x % (n * y) % y, "x%y");
  expect_form(x % 6 % 4, "(x%6)%4");
}

using Recombine = Rule;

TEST_F(Recombine, JoinsAQuotientAndItsRemainder) {
  expect_form(recombined(x / 4 * 4 + x % 4), "x");
  expect_form(recombined(x / y * y + x % y), "x");
}

TEST_F(Recombine, JoinsThemUnderACommonFactor) {
  expect_form(recombined(x / 4 * 4 * m + x % 4 * m + y), "m*x + y");
}

TEST_F(Recombine, JoinsThreeDigits) {
  expect_form(recombined(x / 3 / 5 * 15 + x / 3 % 5 * 3 + x % 3), "x");
  expect_form(recombined(x / n / m * n * m + x / n % m * n + x % n), "x");
}

TEST_F(Recombine, LeavesWhatWouldNotGetShorter) { expect_form(recombined(x % 4 + y), "y + x%4"); }

using Extremum = Rule;

TEST_F(Extremum, IsDecidedByRanges) {
  expect_form(min(j, 3), "j");
  expect_form(min(p, 1), "1");
  expect_form(max(n, -1), "n");
  expect_form(max(k, 4), "4");
}

TEST_F(Extremum, IsDecidedByProof) {
  expect_form(min(x, x + n), "x");
  expect_form(min(n, i + 1), "i + 1");
  expect_form(max(x, x + n), "n + x");
  expect_form(max(n, i), "n");
}

TEST_F(Extremum, OfItselfIsDropped) {
  expect_form(min(min(x, y), y), "min(x, y)");
  expect_form(max(min(x, y), y), "y");
}

TEST_F(Extremum, OrdersItsOperands) {
  expect_form(min(y, x) - min(x, y), "0");
  expect_form(max(3, x), "max(x, 3)");
}

TEST_F(Extremum, ClampsSentinelsWithoutOverflow) {
  const Expr extent = (n - 5).simplified;
  EXPECT_EQ(sym::min(extent, Range::highest), extent);
  EXPECT_EQ(sym::max(extent, Range::lowest), extent);
  EXPECT_EQ(sym::max(extent, Range::highest), Range::highest);
  EXPECT_EQ(sym::min(extent, Range::lowest), Range::lowest);
}

using Broadcast = Rule;

TEST_F(Broadcast, DropsOnes) {
  expect_form(broadcast(n, 1), "n");
  expect_form(broadcast(1, n), "n");
  expect_form(broadcast(Formula(1), 1), "1");
}

TEST_F(Broadcast, OfEqualExtentsIsThatExtent) { expect_form(broadcast(n, n), "n"); }

TEST_F(Broadcast, TakesTheExtentThatCannotBeOne) {
  expect_form(broadcast(n, 3), "3");
  expect_form(broadcast(0, n), "0");
  expect_form(broadcast(p + 1, n), "p + 1");
}

TEST_F(Broadcast, PrefersAConstant) { expect_form(broadcast(3, p + 1), "3"); }

TEST_F(Broadcast, IsFlatOrderedAndWithoutRepeats) {
  expect_form(broadcast(broadcast(p, n), broadcast(m, n)), "broadcast(m, n, p)");
}

TEST_F(Broadcast, IsNotMax) {
  EXPECT_EQ(evaluate(broadcast(n, m).simplified, {{"n", 0}, {"m", 1}}), 0);
  EXPECT_EQ(evaluate(broadcast(n, m).simplified, {{"n", 1}, {"m", 0}}), 0);
}

using Select = Rule;

TEST_F(Select, OfEqualSidesIsThatSide) { expect_form(select(x, y + 1, 1 + y), "y + 1"); }

TEST_F(Select, IsDecidedByAConditionThatHolds) { expect_form(select(n - i - 1, x, y), "x"); }

TEST_F(Select, IsDecidedByAConditionThatFails) { expect_form(select(-p, x, y), "y"); }

TEST_F(Select, OtherwiseEvaluatesOnlyTheChosenSide) {
  expect_form(select(n - 1, x / n, 0), "select(n - 1, x/n, 0)");
}

using Substitute = Rule;

TEST_F(Substitute, SimplifiesAgain) {
  expect_form(substituted(y / 4 + min(y, 4 * x + 5), y, 4 * x + j), "j + 5*x");
}

TEST_F(Substitute, Recombines) {
  expect_form(substituted(4 * y + x % 4, y, x / 4), "x");
  expect_form(substituted((4 * y + x % 4) / n, y, x / 4), "x/n");
}

TEST_F(Substitute, SkipsTheOtherSideOfADecidedSelect) {
  expect_form(substituted(select(n - 1, x / n, y), n, 0), "y");
}

TEST_F(Substitute, ReplacesAllAtOnce) {
  EXPECT_EQ(substitute((x - 2 * y).simplified, {{"x", y.simplified}, {"y", x.simplified}}),
            (y - 2 * x).simplified);
}

TEST_F(Substitute, ReplacesAtomsFromTheOutsideIn) {
  const Expr outer = min(min(x, y) + 1, n).simplified;
  const auto minimum_to_m = [&](const Atom& atom) {
    return atom->kind == AtomKind::min ? std::optional(m.simplified) : std::nullopt;
  };
  EXPECT_EQ(replace_atoms(outer * 2, minimum_to_m), (2 * m).simplified);
}

}  // namespace
}  // namespace anyshape::sym::testing
