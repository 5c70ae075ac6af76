#include <gtest/gtest.h>

#include <cmath>

#include "ir_text/parse_function.h"
#include "support/arrays.h"
#include "support/errors.h"
#include "tensor/eval/evaluate.h"
#include "tensor/text/text.h"
#include "tensor/verify.h"

namespace anyshape::tensor {
namespace {

using testing::elements_of;
using testing::error_of;
using testing::floats;
using testing::integers;
using Floats = std::vector<float>;
using Integers = std::vector<int64_t>;

// Doubles x until it has 8 elements, at most k times, and negates it if it then has more than 3.
constexpr std::string_view doubling = R"(%0 = input "x" f32[n]
%1 = input "k" i64[]
%2 = read_dim binds[k in [-inf, inf]] %1
%3 = check k >= 0 "node 'a'": "it takes {} iterations", k
%4 = define binds[iterations] as[k]
%5 = loop binds[t] limit iterations with(%0) {
  %0 = input "x" binds[m] f32[m]
  %1 = concat f32[2*m] axis 0 %0, %0
  output "x" = %1
} while 2*m < 8
%6 = result binds[p] f32[p] %5
%7 = if p >= 4 with(%6) {
  %0 = input "x" f32[p]
  %1 = compute f32[p] -%0[i0]
  output "y" = %1
} else {
  %0 = input "x" f32[p]
  output "y" = %0
}
%8 = result f32[p] %7
output "y" = %8
)";

// The last value of `lines`, which follow the input %0.
Array run(const std::string& lines, const Array& x) {
  Function function = parse_function("%0 = input \"x\" f32[n, m]\n" + lines);
  function.outputs = {{"y", function.size() - 1}};
  verify(function);
  return evaluate(function, std::vector{x})[0];
}

std::string problem(const std::string& text, const std::function<void(Function&)>& damage = {}) {
  Function function = parse_function(text);
  if (damage) damage(function);
  return error_of(ErrorCode::internal, [&] { verify(function); });
}

TEST(ControlText, SurvivesARoundTrip) {
  constexpr std::string_view writes = R"(%0 = input "x" f32[n, 2]
%1 = alloc f32[n, 2] memory_space workgroup %0 reason "why"
%2 = alloc f32[n + 1, 2]
%3 = insert f32[n + 1, 2] %2, %1 at[1, 0]
%4 = sort i64[n, 2] axis 0 descending %0
%5 = scatter f32[n + 1, 2] axis 0 max %3, %4, %0
%6 = scan f32[n + 1, 2] axis 1 sum %5
output "y" = %6
)";
  for (const std::string_view text : {doubling, writes}) {
    verify(parse_function(text));
    EXPECT_EQ(to_string(parse_function(text)), text);
  }
}

TEST(EvaluateControl, LoopsEndAtTheirLimitOrByTheirCondition) {
  const auto after_iterations = [](int64_t iterations) {
    const std::vector inputs{floats({2}, {1, 2}), integers({}, {iterations})};
    return elements_of(evaluate(parse_function(doubling), inputs)[0]);
  };
  EXPECT_EQ(after_iterations(0), (Floats{1, 2}));
  EXPECT_EQ(after_iterations(1), (Floats{-1, -2, -1, -2}));
  EXPECT_EQ(after_iterations(9).size(), 8);
  EXPECT_EQ(error_of(ErrorCode::invalid_input, [&] { after_iterations(-3); }),
            "node 'a': it takes -3 iterations");
}

TEST(EvaluateOrdered, SortsStablyWithNanLast) {
  const Array x = floats({1, 5}, {NAN, 0, -0.0F, 2, -1});
  EXPECT_EQ(elements_of<int64_t>(run("%1 = sort i64[n, m] axis 1 %0", x)),
            (Integers{4, 1, 2, 3, 0}));
  EXPECT_EQ(elements_of<int64_t>(run("%1 = sort i64[n, 4] axis 1 descending %0", x)),
            (Integers{0, 3, 1, 2}));
}

TEST(EvaluateOrdered, ScansAlongAnOuterAxis) {
  const Array x = floats({3, 2}, {1, 2, 3, 4, 5, 6});
  EXPECT_EQ(elements_of(run("%1 = scan f32[n, m] axis 0 product %0", x)),
            (Floats{1, 2, 3, 8, 15, 48}));
}

TEST(EvaluateOrdered, ScattersInOrderAndInsertsAtAnOffset) {
  const Array x = floats({1, 3}, {1, 2, 3});
  const std::string positions = "%1 = constant i64[1, 3] {2, 0, 2}\n";
  EXPECT_EQ(elements_of(run(positions + "%2 = scatter f32[n, m] axis 1 %0, %1, %0", x)),
            (Floats{2, 2, 3}));
  EXPECT_EQ(elements_of(run(positions + "%2 = scatter f32[n, m] axis 1 sum %0, %1, %0", x)),
            (Floats{3, 2, 7}));
  EXPECT_EQ(elements_of(run("%1 = view f32[1, 2] %0[0, i1]\n"
                            "%2 = insert f32[n, m] %0, %1 at[0, 1]",
                            x)),
            (Floats{1, 1, 2}));
}

TEST(VerifyControl, ASymbolIsKnownOnlyAfterItsBindingAndWithinItsRegion) {
  const std::string text(doubling);
  EXPECT_EQ(problem(text, [](Function& f) { std::swap(f[2], f[3]); }),
            "internal error: %2 (check): unknown symbol 'k'");
  EXPECT_EQ(problem(text + "%9 = alloc f32[t]"), "internal error: %9 (alloc): unknown symbol 't'");
  EXPECT_EQ(problem(text + "%9 = define binds[p] as[1]"),
            "internal error: %9 (define): 'p' is already bound");
}

TEST(VerifyControl, ValuesFitTheBordersThatTheyCross) {
  const std::string text(doubling);
  EXPECT_EQ(problem(text, [](Function& f) { f[5].operands = {1}; }),
            "internal error: %5 (loop): an operand does not fit its input");
  EXPECT_EQ(problem(text, [](Function& f) { f[8].type = DType::i32; }),
            "internal error: %7 (if): an output does not fit its result");
  EXPECT_EQ(problem(text + "%9 = contiguous f32[] %4"),
            "internal error: %9 (contiguous): %4 is no tensor");
}

TEST(VerifyControl, RejectsAMemorySpaceThatIsNotOne) {
  EXPECT_EQ(error_of(ErrorCode::invalid_model,
                     [] { parse_function("%0 = alloc f32[2] memory_space 7"); }),
            "line 1: expected a memory space: host, device, workgroup or private, but found '7'");
  EXPECT_EQ(
      problem("%0 = alloc f32[2]", [](Function& f) { f[0].space = MemorySpace{7}; }),
      "internal error: %0 (alloc): its memory_space is not host, device, workgroup or private");
}

}  // namespace
}  // namespace anyshape::tensor
