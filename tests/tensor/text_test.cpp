#include "tensor/text/text.h"
#include "ir_text/parse_function.h"

#include <gtest/gtest.h>

#include "base/repeated.h"
#include "support/arrays.h"
#include "support/errors.h"
#include "tensor/verify.h"

namespace anyshape::tensor {
namespace {

void expect_round_trip(std::string_view text) {
  const Function function = parse_function(text);
  verify(function);
  EXPECT_EQ("\n" + to_string(function), text);
}

std::string parse_error(std::string_view text) {
  return testing::error_of(ErrorCode::invalid_model, [&] { parse_function(text); });
}

TEST(TensorText, PrintsWhatWasBuilt) {
  const sym::Expr n = sym::symbol("n");
  Function function;
  const Value x = function.add(input_op("x", DType::f32, {n, 2}));
  const Value w = function.add(constant_op(testing::floats({2}, {0.5, -3})));
  const sym::Expr k = reduction_axis(0, 2);
  const Scalar product = load(function, x, {output_axis(0, n), k}) * load(function, w, {k});
  function.outputs = {{"y", function.add(reduce_op({n}, Reducer::sum, {2}, product))}};
  EXPECT_EQ("\n" + to_string(function), R"(
%0 = input "x" f32[n, 2]
%1 = constant f32[2] {0.5, -3.0}
%2 = compute f32[n] sum[2] %0[i0, r0] * %1[r0]
output "y" = %2
)");
}

TEST(TensorText, ReadsEveryKindOfOperation) {
  expect_round_trip(R"(
%0 = input "x" f32[n, 8]
%1 = constant f32[8, 4] {...}
%2 = constant i8[2] {-128, 127}
%3 = constant bool[] {true}
%4 = constant f64[0] {}
%5 = compute f32[n] max[8] max(%0[i0, r0], 0.0)
%6 = compute f32[n] max(%5[i0], 0.0)
%7 = view f32[3, 4, n] %0[i2, -2*i1 + 7]
%8 = contiguous f32[3, 4, n] %7
%9 = reshape f32[12*n] %8
%10 = concat f32[13*n] axis 0 %6, %9
%11 = alias f32[n, 2, 4] strides[8, 4, 1] %0
output "y" = %10
output "a \"name\"" = %11
)");
}

TEST(TensorText, ReadsEveryAnnotation) {
  expect_round_trip(R"text(
symbol n in [1, 512]
%0 = input "ids" i64[b, n]
%1 = constant f32[30] {...}
%2 = compute f32[b, n] fused_into %3 role statistic %1[d0 where d0 = checked(%0[i0, i1], 30, site 0)]
%3 = compute f32[b, n] strides[1, b] vector_axis 0 group rows -%2[i0, i1] from "node 'a' (Neg)", "another"
check b < 4 "node 'a' (Neg)": "{} and {}", b, 2*n
check b >= 1 "no rows"
site 0 "node 'g' (Gather)"
output "y" = %3
)text");
}

TEST(TensorText, GivesAnElidedConstantVariedElements) {
  const Function function = parse_function("%0 = constant f32[4] {...}");
  const std::vector<float> elements = testing::elements_of({DType::f32, {4}, function[0].data});
  EXPECT_EQ(std::set(elements.begin(), elements.end()).size(), 4U);
  EXPECT_EQ(to_string(function), to_string(parse_function("%0 = constant f32[4] {...}")));
}

TEST(TensorText, SaysWhatIsWrongAndWhere) {
  EXPECT_EQ(parse_error("%0 = input \"x\" f32[n]\n%1 = compute f32[n] %0[i1]"),
            "line 2: unknown symbol 'i1'");
  EXPECT_EQ(parse_error("%0 = reshape f32[] %0"), "line 1: %0 is used before its definition");
  EXPECT_EQ(parse_error("%1 = input \"x\" f32[]"), "line 1: expected '0', but found '1'");
  EXPECT_EQ(parse_error("%0 = matmul f32[]"), "line 1: expected an operation, but found 'matmul'");
  EXPECT_EQ(parse_error("%0 = constant i64[3] {1}"),
            "line 1: 1 elements are given, but 3 are needed");
}

TEST(TensorText, RefusesWhatWouldOverflowTheStack) {
  constexpr int many = 100'000;
  const std::string start = "%0 = input \"x\" f32[]\n%1 = compute f32[] ";
  EXPECT_EQ(parse_error(start + repeated("(", many)), "line 2: more than 256 brackets are open");
  for (const char* link : {"-", "%0[] + "}) {
    EXPECT_EQ(parse_error(start + repeated(link, many) + "%0[]"),
              "line 2: an expression may have 4096 terms at most");
  }
  EXPECT_EQ(parse_error(repeated("%0 = if 1 >= 0 with() {\n", many)),
            "line 258: the regions are nested too deeply");
}

TEST(TensorText, RefusesNumbersThatItCannotHold) {
  EXPECT_EQ(parse_error("%0 = constant f32[-1, -1] {1.0}"), "line 1: an extent is negative");
  EXPECT_EQ(parse_error("%0 = constant f32[65536, 65536] {...}"),
            "line 1: '...' may stand for 268435456 bytes in all");
  EXPECT_EQ(parse_error("%0 = alloc f32[2] vector_axis 4294967296"),
            "line 1: 4294967296 does not fit in 32 bits");
  EXPECT_EQ(parse_error("%0 = compute f32[] sum[2] needs[] 1.0"),
            "line 1: expected an integer expression, but found ']'");
}

}  // namespace
}  // namespace anyshape::tensor
