#include "sym/parse.h"

#include <gtest/gtest.h>

#include "support/errors.h"
#include "sym/formula.h"
#include "sym/text.h"

namespace anyshape::sym::testing {
namespace {

class Parse : public ::testing::Test, protected Symbols {
 protected:
  Expr parse(std::string_view text) const { return parse_expr(text, exprs()); }
  std::string error(std::string_view text) const {
    return anyshape::testing::error_of(ErrorCode::invalid_model, [&] { parse(text); });
  }
};

TEST_F(Parse, ProductsBindTighterAndFromTheLeft) {
  EXPECT_EQ(parse("1 + 3*x/2%5 - y"), (1 + 3 * x / 2 % 5 - y).simplified);
}

TEST_F(Parse, ALeadingMinusAppliesToTheWholeTerm) {
  EXPECT_EQ(parse("-x/2"), (-(x / 2)).simplified);
  EXPECT_EQ(parse("(-x)/2"), ((-x) / 2).simplified);
}

TEST_F(Parse, ReadsTheLimitsOfItsType) {
  for (const Expr& expr :
       {Expr(Range::lowest), Expr(Range::highest), n.simplified + Range::lowest}) {
    EXPECT_EQ(parse(sym::to_string(expr)), expr);
  }
}

TEST_F(Parse, SaysWhatIsWrong) {
  EXPECT_EQ(error("x + z"), "line 1: unknown symbol 'z'");
  EXPECT_EQ(error("min(x)"), "line 1: no function 'min' takes 1 integers");
  EXPECT_EQ(error("(x + 1"), "line 1: expected ')', but the text ends");
  EXPECT_EQ(error("x y"), "line 1: expected the end of the expression, but found 'y'");
  EXPECT_EQ(error("x/0"), "line 1: division by zero");
  EXPECT_EQ(error("9223372036854775808"),
            "line 1: expected a 64-bit integer, but found '9223372036854775808'");
}

TEST_F(Parse, ConditionsPrintWithoutNegativeTerms) {
  EXPECT_EQ(condition_text((x - 1).simplified), "x >= 1");
  EXPECT_EQ(condition_text((n - x).simplified), "x <= n");
  EXPECT_EQ(condition_text((n - x - 2).simplified), "x < n - 1");
  EXPECT_EQ(condition_text((7 - x).simplified), "x < 8");
}

TEST_F(Parse, DeclarationsGiveOnlyUnusualRanges) {
  for (const std::string_view text : {"a", "a in [1, 512]", "a in [-inf, -3]", "a in [1, inf]"}) {
    Lexer lexer(text);
    Scope scope;
    EXPECT_EQ(declaration_text("a", parse_declaration(lexer, scope).range()), text);
  }
}

TEST(Lexer, StringsSurviveQuoting) {
  const std::string text = "a \"b\" \\ # c\nd";
  const std::string token = sym::quoted(text);
  EXPECT_EQ(Lexer(token).string(), text);
}

TEST(Lexer, SkipsCommentsAndBlankLinesButCountsThem) {
  Lexer lexer("# first\n\na.b  # second\n\n  c \"open");
  EXPECT_EQ(lexer.name(), "a.b");
  lexer.end_line();
  EXPECT_EQ(anyshape::testing::error_of(ErrorCode::invalid_model, [&] { lexer.take(); }),
            "line 5: a string is not closed");
}

}  // namespace
}  // namespace anyshape::sym::testing
