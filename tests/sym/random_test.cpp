// Properties of random expressions, where rules meet in ways that nobody listed.

#include <gtest/gtest.h>

#include "base/error.h"
#include "sym/formula.h"
#include "sym/parse.h"
#include "sym/prove.h"
#include "sym/text.h"

namespace anyshape::sym::testing {
namespace {

constexpr size_t sample_count = 40;

class RandomFormulas : public ::testing::Test, protected Symbols {
 protected:
  Formula next(int depth) { return random_formula(random_, depth); }

  /// Runs until a failure. `--gtest_shuffle --gtest_repeat=N` tries other seeds.
  void repeat(int count, const std::function<void()>& property) {
    for (int iteration = 0; iteration < count && !HasFailure(); ++iteration) property();
  }

  static std::span<const Values> few_samples() { return std::span(samples()).first(sample_count); }

 private:
  std::mt19937 random_{static_cast<uint32_t>(
      GTEST_FLAG_GET(shuffle) ? ::testing::UnitTest::GetInstance()->random_seed() : 0)};
};

TEST_F(RandomFormulas, KeepTheirValuesWithinTheirRanges) {
  for (const int depth : {1, 2, 3, 4}) {
    repeat(2000 / depth, [&] { EXPECT_EQ(disagreement(next(depth), sample_count), ""); });
  }
}

TEST_F(RandomFormulas, AreComparedSoundly) {
  int decided = 0;
  repeat(1500, [&] {
    // What the two sides share is what the prover has to see through.
    const Formula common = next(1);
    const Formula a = next(2) + common;
    const Formula b = next(1) + common;
    const Answer is_less = less(a.simplified, b.simplified);
    const Answer is_at_most = less_equal(a.simplified, b.simplified);
    const Answer is_equal = equal(a.simplified, b.simplified);
    if (is_at_most != Answer::unknown) ++decided;
    const Formula difference = a - b;
    for (const Values& values : few_samples()) {
      const auto gap = difference.meaning(values);
      if (!gap) continue;
      const auto wrong = [](bool truth) { return truth ? Answer::no : Answer::yes; };
      ASSERT_TRUE(is_less != wrong(*gap < 0) && is_at_most != wrong(*gap <= 0) &&
                  is_equal != wrong(*gap == 0))
          << a.written << " against " << b.written << " at " << to_string(values);
    }
  });
  EXPECT_GE(decided, 100);
}

TEST_F(RandomFormulas, KeepTheirValuesUnderSubstitution) {
  repeat(1500, [&] {
    const Formula formula = next(3);
    const Formula replacement = next(1);
    try {
      EXPECT_EQ(disagreement(substituted(formula, x, replacement), sample_count), "");
    } catch (const Error& error) {
      EXPECT_STREQ(error.what(), "a size is divided by zero") << formula.written;
    }
  });
}

TEST_F(RandomFormulas, DivideExactlyByTheirFactors) {
  repeat(500, [&] {
    const Expr quotient = next(2).simplified;
    const Expr divisor = next(2).simplified;
    if (divisor == 0) return;
    EXPECT_EQ(exact_div(quotient * divisor, divisor), quotient) << sym::to_string(divisor);
  });
}

TEST_F(RandomFormulas, StepByTheirStrides) {
  repeat(1000, [&] {
    const Formula formula = next(2) * x + next(2);
    const auto stride = stride_of(formula.simplified, "x");
    if (!stride) return;
    EXPECT_FALSE(depends_on(*stride, "x"));
    const Formula step = substituted(formula, x, x + 1) - formula;
    EXPECT_EQ(disagreement({*stride, formula.written, step.meaning}, sample_count), "");
  });
}

TEST_F(RandomFormulas, HaveOneFormAndOneOrder) {
  repeat(1000, [&] {
    const Expr a = next(1).simplified;
    const Expr b = next(1).simplified;
    EXPECT_EQ(a == b, compare(a, b) == 0);
    EXPECT_EQ(compare(a, b) < 0, compare(b, a) > 0);
    EXPECT_EQ((a + b) * b, b * b + b * a);
  });
}

TEST_F(RandomFormulas, AreParsedAsTheyArePrinted) {
  const std::vector<Expr> symbols = exprs();
  repeat(1500, [&] {
    const Formula formula = next(3);
    const std::string text = sym::to_string(formula.simplified);
    EXPECT_EQ(parse_expr(text, symbols), formula.simplified) << text << " from " << formula.written;
  });
}

TEST_F(RandomFormulas, AreParsedAsConditions) {
  Scope scope;
  for (const Expr& symbol : exprs()) scope[symbol.name()] = symbol;
  repeat(500, [&] {
    const Expr condition = (next(1) - next(1)).simplified;
    const std::string text = condition_text(condition);
    Lexer lexer(text);
    EXPECT_EQ(parse_condition(lexer, scope), condition) << text;
  });
}

}  // namespace
}  // namespace anyshape::sym::testing
