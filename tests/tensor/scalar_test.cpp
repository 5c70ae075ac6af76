// Folding, the reference arithmetic that it uses, and the text form that shows both.

#include <gtest/gtest.h>

#include "support/errors.h"
#include "tensor/operations.h"
#include "tensor/text/scalar_text.h"

namespace anyshape::tensor {
namespace {

// %0 is an f32, %1 an i64 and %2 a bool; i is an index below n.
Scalar parse(std::string_view text) {
  const sym::Expr n = sym::symbol("n");
  sym::Lexer lexer(text);
  Scalar scalar = parse_scalar(lexer, {{"n", n}, {"i", sym::index("i", n)}}, [&] {
    lexer.expect("%");
    const auto source = static_cast<int>(lexer.integer());
    return LoadSource{source, std::vector{DType::f32, DType::i64, DType::boolean}.at(source)};
  });
  lexer.end_line();
  return scalar;
}

std::string fold(std::string_view text) { return to_string(parse(text)); }

void expect_unchanged(std::initializer_list<std::string_view> texts) {
  for (const std::string_view text : texts) EXPECT_EQ(fold(text), text);
}

TEST(Arithmetic, IntegersWrap) {
  EXPECT_EQ(fold("127_i8 + 1_i8"), "-128_i8");
  EXPECT_EQ(fold("0_u16 - 1_u16"), "65535_u16");
  EXPECT_EQ(fold("65535_u16 * 65535_u16"), "1_u16");
  EXPECT_EQ(fold("abs(-9223372036854775808)"), "-9223372036854775808");
  EXPECT_EQ(fold("abs(200_u8)"), "200_u8");
  EXPECT_EQ(fold("fma(-3_i32, -4_i32, -20_i32)"), "-8_i32");
}

TEST(Arithmetic, IntegerDivisionTruncatesAndIsTotal) {
  EXPECT_EQ(fold("-7 / 2"), "-3");
  EXPECT_EQ(fold("-7 % 2"), "-1");
  EXPECT_EQ(fold("7 / 0"), "0");
  EXPECT_EQ(fold("7 % 0"), "0");
  EXPECT_EQ(fold("-9223372036854775808 / -1"), "-9223372036854775808");
  EXPECT_EQ(fold("-9223372036854775808 % -1"), "0");
  EXPECT_EQ(fold("7_u64 / 18446744073709551615_u64"), "0_u64");
}

TEST(Arithmetic, ShiftsFollowTheTypeAndWrapTheirCount) {
  EXPECT_EQ(fold("-8_i32 >> 1_i32"), "-4_i32");
  EXPECT_EQ(fold("128_u8 >> 1_u8"), "64_u8");
  EXPECT_EQ(fold("1_u32 << 33_u32"), "2_u32");
}

TEST(Arithmetic, CastsToIntegersTruncateAndSaturate) {
  EXPECT_EQ(fold("i32(-2.9)"), "-2_i32");
  EXPECT_EQ(fold("i8(300.0)"), "127_i8");
  EXPECT_EQ(fold("u8(-1.0)"), "0_u8");
  EXPECT_EQ(fold("i64(1e30)"), "9223372036854775807");
  EXPECT_EQ(fold("i64(nan)"), "0");
}

TEST(Arithmetic, CastsBetweenIntegersWrap) {
  EXPECT_EQ(fold("u8(-1)"), "255_u8");
  EXPECT_EQ(fold("i64(-1_i8)"), "-1");
  EXPECT_EQ(fold("f32(18446744073709551615_u64)"), "1.8446744e+19");
}

TEST(Arithmetic, BoolsAreZeroOrOne) {
  EXPECT_EQ(fold("bool(256)"), "true");
  EXPECT_EQ(fold("bool(nan)"), "true");
  EXPECT_EQ(fold("bool(-0.0)"), "false");
  EXPECT_EQ(fold("~true"), "false");
  EXPECT_EQ(fold("i32(~false)"), "1_i32");
}

TEST(Arithmetic, NanWinsMinAndMaxAndFailsComparisons) {
  for (const char* text : {"min(nan, 1.0)", "min(1.0, nan)", "max(nan, 1.0)", "max(1.0, nan)"}) {
    EXPECT_EQ(fold(text), "nan");
  }
  for (const char* text : {"nan == nan", "nan < 1.0", "1.0 <= nan"}) EXPECT_EQ(fold(text), "false");
}

TEST(Arithmetic, RoundsTiesToEven) {
  EXPECT_EQ(fold("round(2.5)"), "2.0");
  EXPECT_EQ(fold("round(-3.5)"), "-4.0");
  EXPECT_EQ(fold("floor(-0.5) + ceil(2.5)"), "2.0");
}

TEST(Arithmetic, ReducersHaveIdentities) {
  EXPECT_EQ(to_string(identity(Reducer::max, DType::f32)), "-inf");
  EXPECT_EQ(to_string(identity(Reducer::min, DType::u8)), "255_u8");
  EXPECT_EQ(to_string(identity(Reducer::max, DType::boolean)), "false");
  EXPECT_EQ(to_string(identity(Reducer::product, DType::i64)), "1");
}

TEST(Folding, DropsExactIdentities) {
  EXPECT_EQ(fold("f32(1.0 * %0[i] / 1.0 - 0.0)"), "%0[i]");
  EXPECT_EQ(fold("0 + %1[i] + 0"), "%1[i]");
  EXPECT_EQ(fold("(true & %2[i]) | false"), "%2[i]");
  EXPECT_EQ(fold("%2[i] | true"), "true");
}

TEST(Folding, KeepsWhatSignedZerosAndNansTellApart) {
  expect_unchanged({"%0[i] + 0.0", "%0[i] - -0.0", "%0[i] * 0.0"});
}

TEST(Folding, DecidesSelectsAndChoices) {
  EXPECT_EQ(fold("select(index(i) < index(n), %0[i], 2.0)"), "%0[i]");
  EXPECT_EQ(fold("select(%2[i], %0[i], %0[i])"), "%0[i]");
  EXPECT_EQ(fold("choose(1; 4.0, %0[i])"), "%0[i]");
}

TEST(Folding, DecidesGuards) {
  EXPECT_EQ(fold("%0[i if i < n else 5.0]"), "%0[i]");
  EXPECT_EQ(fold("%0[i if i >= n else 5.0]"), "5.0");
  EXPECT_EQ(fold("%0[i if i >= 1 and i >= 0 and i > 0]"), "%0[i if i >= 1]");
}

TEST(Folding, DropsAnIndexCheckThatCannotFail) {
  EXPECT_EQ(fold("checked(index(i), n, site 0)"), "index(i)");
  expect_unchanged({"checked(index(i + 1), n, site 0)"});
}

TEST(Folding, FollowsSubstitution) {
  EXPECT_EQ(to_string(substitute(parse("%0[i - 1 if i >= 1] + f32(index(i))"), {{"i", 3}})),
            "%0[2] + 3.0");
}

TEST(ScalarText, ConstantsKeepTheirTypesAndBits) {
  expect_unchanged({"0.1", "-0.0", "1e-45", "3.4028235e+38", "16777216.0", "-inf", "nan", "0.1_f64",
                    "1e+300_f64", "inf_f64", "-1", "255_u8", "true",
                    "bitcast_f32(2143289345_u32)"});
}

TEST(ScalarText, HasOnlyTheParenthesesThatItNeeds) {
  expect_unchanged({"%0[0] - %0[1] - (%0[2] - %0[3])", "(%0[0] + 2.0) * %0[1] / (%0[2] * 2.0)",
                    "-(%0[0] * 2.0) + -%0[1]", "-(-%0[0])", "%1[i%2] % %1[0]",
                    "(%1[0] & 3) == (%1[1] + 1 >> 2)", "~(%0[0] < 1.0) | %2[]"});
}

TEST(ScalarText, ReadsEveryOperation) {
  for (const Operation& operation : operations()) {
    std::vector<Scalar> operands;
    for (int64_t position = 0; operands.size() < operation.operand_count; ++position) {
      operands.push_back(operation.domain == Domain::integers ? load(1, DType::i64, {position})
                                                              : load(0, DType::f32, {position}));
    }
    if (operation.op == ScalarOp::select) operands[0] = load(2, DType::boolean, {});
    const Scalar scalar = tensor::apply(operation.op, operands);
    EXPECT_TRUE(same(parse(to_string(scalar)), scalar)) << to_string(scalar);
  }
}

TEST(ScalarText, ReadsEveryKindOfLoad) {
  expect_unchanged(
      {"%0[]", "%0[if n >= 1 else 1.0]", "%0[i - 1 if i >= 1 and i < 8 else -inf]",
       "%0[d0, d1 + i where d0 = checked(%1[0], n, site 0) where d1 = checked(%1[1], 4, site 1)]",
       "%0[d0 where d0 = checked(%1[d0 where d0 = checked(%1[0], 3, site 1)], 4, site 2)]",
       "choose(i%2; 1.0, bitcast_f32(u32(index(n))))"});
}

TEST(ScalarText, NamesEqualNodesOnceHoweverTheyAreShared) {
  EXPECT_EQ(fold("exp(%0[i]) * exp(%0[i]) + %0[i]"), "{$0 = exp(%0[i]); $0 * $0 + %0[i]}");
  const auto make_sum = [] { return load(0, DType::f32, {}) + constant(DType::f32, 1); };
  EXPECT_EQ(to_string(make_sum() * make_sum()), "{$0 = %0[] + 1.0; $0 * $0}");
}

TEST(ScalarText, GrowsLinearlyWithSharedNodes) {
  Scalar scalar = load(0, DType::f32, {});
  for (int level = 0; level < 100; ++level) scalar = scalar * scalar;
  const std::string text = to_string(scalar);
  EXPECT_LT(text.size(), 2000U);
  EXPECT_TRUE(same(parse(text), scalar));
}

TEST(ScalarText, SaysWhatIsWrong) {
  const auto error = [](std::string_view text) {
    return testing::error_of(ErrorCode::invalid_model, [&] { parse(text); });
  };
  EXPECT_EQ(error("%0[i] + 1"), "line 1: '+' has an operand of type f32 where it needs i64");
  EXPECT_EQ(error("exp(1)"), "line 1: 'exp' is not defined on i64");
  EXPECT_EQ(error("max(1)"), "line 1: 'max' takes 2 operands");
  EXPECT_EQ(error("gelu(1.0)"), "line 1: unknown function 'gelu'");
  EXPECT_EQ(error("256_u8"), "line 1: expected a value, but found '256_u8'");
  EXPECT_EQ(error("%0[d0]"), "line 1: unknown symbol 'd0'");
}

}  // namespace
}  // namespace anyshape::tensor
