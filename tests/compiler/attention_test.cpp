// Online softmax on both devices, against the evaluator's softmax of whole rows.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "compiled.h"
#include "ir_text/parse_function.h"
#include "kernel/text.h"
#include "support/arrays.h"
#include "support/checked.h"
#include "support/emulated.h"

namespace anyshape::testing {
namespace {

using tensor::Function;

struct Attention {
  std::string features = "8";
  int values = 12;
  std::string logit = "%3[i0, i1, i2] * 9.0";
  std::string shift = "%5[i0, i1]";
  std::string weight = "%6[i0, i1, i2] / %7[i0, i1]";
  std::string queries = "m";
  std::string keys = "n";

  Function function() const {
    Function result =
        tensor::parse_function(fmt::format(R"(
%0 = input "q" f32[b, {5}, {0}]
%1 = input "k" f32[b, {6}, {0}]
%2 = input "v" f32[b, {6}, {1}]
%3 = compute f32[b, {5}, {6}] sum[{0}] %0[i0, i1, r0] * %1[i0, i2, r0]
%4 = compute f32[b, {5}, {6}] {2}
%5 = compute f32[b, {5}] max[{6}] %4[i0, i1, r0]
%6 = compute f32[b, {5}, {6}] exp(%4[i0, i1, i2] - {3})
%7 = compute f32[b, {5}] sum[{6}] %6[i0, i1, r0]
%8 = compute f32[b, {5}, {6}] {4}
%9 = compute f32[b, {5}, {1}] sum[{6}] %8[i0, i1, r0] * %2[i0, r0, i2]
%10 = compute f32[{5}, b, {1}] %9[i1, i0, i2] + 0.5
output "y" = %10
)",
                                           features, values, logit, shift, weight, queries, keys));
    compiler::optimize(result);
    return result;
  }
};

bool rescales(const compiler::PlannedProgram& planned) {
  return std::ranges::any_of(planned.kernels, [](const kernel::Kernel& kernel) {
    return kernel::to_string(kernel).find(".earlier") != std::string::npos;
  });
}

// `sizes` are numbers of queries and of keys.
void check(const Attention& attention, const std::vector<std::pair<int, int>>& sizes) {
  const Function function = attention.function();
  Random random(1);
  std::vector<std::vector<Array>> input_sets;
  input_sets.reserve(sizes.size());
  for (const auto& [queries, keys] : sizes) {
    input_sets.push_back(
        random_inputs(function, {{"b", 2}, {"m", queries}, {"n", keys}, {"d", 19}}, random));
  }
  const compiler::PlannedProgram on_gpu =
      compiler::plan_program(function, target::parse_target("spirv"));
  EXPECT_TRUE(rescales(on_gpu));
  EXPECT_EQ(difference_on_gpu(on_gpu, function, input_sets, {.lanes = {32}}), "");

  EXPECT_TRUE(rescales(compiler::plan_program(function, target::host_target())));
  for (const target::Target& target : host_variants()) {
    const module::Program program = compile(function, target);
    for (const std::vector<Array>& inputs : input_sets) {
      EXPECT_EQ(difference_from_evaluator(program, function, inputs), "") << describe(target);
    }
  }
}

TEST(OnlineSoftmax, TakesAnyNumberOfQueriesAndKeys) {
  check({}, {{5, 0}, {5, 1}, {33, 64}, {7, 65}, {6, 1100}});
  check({.queries = "40", .keys = "601"}, {{0, 0}});
}

TEST(OnlineSoftmax, TakesAnyWidthOfHeads) {
  check({.features = "d", .values = 3}, {{6, 70}});
  check({.features = "18", .values = 37}, {{6, 70}});
  check({.features = "5", .values = 126}, {{6, 70}});
}

TEST(OnlineSoftmax, DoesNotOverflowWhereTheMeanOfTheValuesDoesNot) {
  const Function function = Attention{.logit = "%3[i0, i1, i2] * 0.01"}.function();
  Random random(1);
  const module::Program program = compile(function, target::host_target());
  for (const int queries : {1, 6}) {
    std::vector<std::vector<Array>> inputs{
        random_inputs(function, {{"b", 1}, {"m", queries}, {"n", 511}}, random)};
    inputs[0][2] = floats({1, 511, 12}, std::vector<float>(size_t{511} * 12, 3e38F));
    EXPECT_EQ(difference_from_evaluator(program, function, inputs[0]), "");
    EXPECT_EQ(difference_on_gpu(function, inputs, {.lanes = {32}}), "");
  }
}

// The first rows have no key, and the others lose their first blocks or their last.
const std::string causal = "select(index(i2) < index(30*i1 - 40), %3[i0, i1, i2], -inf)";
const std::string windowed = "select(index(i2) < index(700 - 20*i1), -inf, %3[i0, i1, i2])";

TEST(OnlineSoftmax, GivesAWhollyMaskedRowTheNanOfAPlainSoftmax) {
  check({.logit = causal}, {{35, 620}});
  check({.logit = windowed}, {{35, 620}});
}

TEST(OnlineSoftmax, GivesItZerosWhereTheSoftmaxDoes) {
  const std::string quotient = Attention{}.weight;
  check({.logit = windowed, .weight = fmt::format("select(~({0} == {0}), 0.0, {0})", quotient)},
        {{9, 620}});
  check({.logit = causal,
         .shift = "max(%5[i0, i1], -3.4028235e38)",
         .weight = "%6[i0, i1, i2] / max(%7[i0, i1], 1.0)"},
        {{9, 620}});
}

TEST(OnlineSoftmax, KeepsANanOrAnInfiniteScoreToItsRow) {
  const std::string logit =
      "select(index(i2) == index(100*i1), select(index(i1) < index(3), nan, inf), %3[i0, i1, i2])";
  const std::string quotient = Attention{}.weight;
  check({.logit = logit}, {{9, 620}});
  check({.logit = logit, .weight = fmt::format("select(~({0} == {0}), 0.0, {0})", quotient)},
        {{9, 620}});
}

// Heads that share their keys and values, as a decoder's do, of which each sequence sees a range.
Function grouped_attention(int heads, int group, int features, int values,
                           const char* queries = "m") {
  Function result =
      tensor::parse_function(fmt::format(R"(
%0 = input "q" f32[b, {0}, {4}, {2}]
%1 = input "k" f16[b, {5}, n, {2}]
%2 = input "v" f32[b, {5}, n, {3}]
%3 = compute f32[b, {0}, n, {2}] f32(%1[i0, i1/{1}, i2, i3])
%4 = compute f32[b, {0}, n, {3}] %2[i0, i1/{1}, i2, i3]
%5 = compute f32[b, {0}, {4}, n] sum[{2}] %0[i0, i1, i2, r0] * %3[i0, i1, i3, r0]
%6 = compute f32[b, {0}, {4}, n] select(index(i3) < index(n - {4} + i2 + 1), select(index(300*i0) <= index(i3), %5[i0, i1, i2, i3], -inf), -inf)
%7 = compute f32[b, {0}, {4}] max[n] %6[i0, i1, i2, r0]
%8 = compute f32[b, {0}, {4}, n] exp(%6[i0, i1, i2, i3] - %7[i0, i1, i2])
%9 = compute f32[b, {0}, {4}] sum[n] %8[i0, i1, i2, r0]
%10 = compute f32[b, {0}, {4}, n] %8[i0, i1, i2, i3] / %9[i0, i1, i2]
%11 = compute f32[b, {0}, {4}, {3}] sum[n] %10[i0, i1, i2, r0] * %4[i0, i1, r0, i3]
output "y" = %11
)",
                                         heads, group, features, values, queries, heads / group));
  compiler::optimize(result);
  return result;
}

void check_decode(const Function& function, const std::vector<std::pair<int, int>>& sizes) {
  Random random(1);
  std::vector<std::vector<Array>> input_sets;
  input_sets.reserve(sizes.size());
  for (const auto& [queries, keys] : sizes) {
    input_sets.push_back(random_inputs(function, {{"b", 2}, {"m", queries}, {"n", keys}}, random));
  }
  EXPECT_EQ(difference_on_gpu(function, input_sets, {.lanes = {32}}), "");
  for (const target::Target& target : host_variants()) {
    const module::Program program = compile(function, target);
    for (const std::vector<Array>& inputs : input_sets) {
      EXPECT_EQ(difference_from_evaluator(program, function, inputs), "") << describe(target);
    }
  }
}

TEST(DecodeAttention, TakesAnyNumberOfKeys) {
  check_decode(Attention{}.function(), {{1, 0}, {1, 1}, {2, 31}, {1, 256}, {4, 257}, {3, 1100}});
  check_decode(Attention{.queries = "1", .keys = "70"}.function(), {{0, 0}});
}

TEST(DecodeAttention, TakesAnyGroupsOfHeads) {
  check_decode(grouped_attention(6, 3, 64, 64), {{1, 5}, {2, 333}});
  check_decode(grouped_attention(8, 8, 128, 128, "1"), {{0, 310}});
  check_decode(grouped_attention(11, 11, 10, 7), {{1, 310}});
  check_decode(grouped_attention(12, 12, 6, 300), {{2, 40}});
  check_decode(grouped_attention(2, 1, 200, 3, "1"), {{0, 40}});
}

TEST(DecodeAttention, TreatsMaskedRowsAndOddScoresAsAPlainSoftmaxDoes) {
  const std::string quotient = Attention{}.weight;
  const std::string odd =
      "select(index(i2) == index(100*i1), select(index(i1) < index(1), nan, inf), %3[i0, i1, i2])";
  for (const std::string& logit : {causal, odd}) {
    check_decode(Attention{.logit = logit}.function(), {{4, 290}});
    const std::string guarded = fmt::format("select(~({0} == {0}), 0.0, {0})", quotient);
    check_decode(Attention{.logit = logit, .weight = guarded}.function(), {{4, 290}});
  }
}

void check_rounded(const Attention& attention, const std::vector<std::pair<int, int>>& sizes) {
  const Function function = attention.function();
  const module::CompileOptions fast{.precision = module::Precision::fast};
  const auto rounds = [&](const target::Target& target, const module::CompileOptions& options) {
    return std::ranges::any_of(compiler::plan_program(function, target, options).kernels,
                               [](const kernel::Kernel& kernel) {
                                 return kernel::to_string(kernel).find("tile(") !=
                                        std::string::npos;
                               });
  };
  for (const char* name : {"x86-64-v4-bf16", "aarch64-bf16"}) {
    const target::Target target = target::parse_target(name);
    EXPECT_TRUE(rounds(target, fast)) << name;
    EXPECT_FALSE(rounds(target, {})) << name;
    const module::Program program = compiler::compile_program(function, target, fast);
    if (!can_run(target)) continue;
    Random random(1);
    for (const auto& [queries, keys] : sizes) {
      const auto inputs = random_inputs(function, {{"b", 2}, {"m", queries}, {"n", keys}}, random);
      EXPECT_EQ(difference_from_evaluator(program, function, inputs, 0.03), "")
          << name << ", " << keys;
    }
  }
}

TEST(RoundedAttention, TakesAnyNumberOfKeysAndWidthOfHeads) {
  const std::string logit = "%3[i0, i1, i2] * 0.3";
  check_rounded({.features = "32", .values = 32, .logit = logit},
                {{5, 0}, {1, 1}, {9, 9}, {9, 33}, {13, 64}, {7, 65}, {6, 257}, {3, 600}});
  check_rounded({.features = "38", .values = 75, .logit = logit, .keys = "100"}, {{7, 0}});
  check_rounded({.features = "64", .values = 64, .logit = logit, .keys = "301"}, {{7, 0}});
}

TEST(RoundedAttention, TreatsMaskedRowsAndOddScoresAsFloat32Does) {
  check_rounded({.features = "32", .logit = causal}, {{15, 320}});
  check_rounded({.features = "32",
                 .logit = "select(index(i2) == index(45*i1), select(index(i1) < index(3), nan, "
                          "inf), %3[i0, i1, i2])"},
                {{9, 320}});
}

}  // namespace
}  // namespace anyshape::testing
