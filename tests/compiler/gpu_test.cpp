// The GPU families, in the checking interpreter and on Vulkan.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cstdlib>

#include "function_maker.h"
#include "ir_text/parse_function.h"
#include "module/compute_units.h"
#include "support/checked.h"
#include "support/oracle.h"
#include "tensor/text/text.h"

namespace anyshape::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

void check_theme(Theme theme, int usual_count) {
  for (const int seed : seeds(usual_count)) {
    Random random(seed);
    const tensor::Function function = random_function(theme, random);
    // The driver takes far longer to compile a kernel than the interpreter does to run it.
    const GpuChecks checks{.lanes = {4 << seed % 5}, .on_vulkan = seed % 4 == 0};
    EXPECT_EQ(difference_on_gpu(function, random_input_sets(function, random, 3), checks), "")
        << "seed " << seed << "\n"
        << tensor::to_string(function);
  }
}

TEST(RandomFunctionsOnAGpu, MoveAndReduce) { check_theme(Theme::movement, 60); }

TEST(RandomFunctionsOnAGpu, Multiply) { check_theme(Theme::products, 16); }

TEST(RandomFunctionsOnAGpu, ConvolveAndPool) { check_theme(Theme::images, 12); }

TEST(RandomFunctionsOnAGpu, Attend) { check_theme(Theme::attention, 8); }

// Checks the results at `sizes`, and gives the family of each dispatch that runs there.
std::vector<std::string> families_at(std::string_view text, sym::Values sizes) {
  sizes.emplace(module::threads_symbol, module::nominal_compute_units);
  const tensor::Function function = tensor::parse_function(text);
  const compiler::PlannedProgram planned =
      compiler::plan_program(function, target::parse_target("spirv"));
  Random random(1);
  const std::vector<std::vector<Array>> inputs{random_inputs(function, sizes, random)};
  EXPECT_EQ(difference_on_gpu(planned, function, inputs, {.lanes = {32}}), "");
  std::vector<std::string> families;
  for (const module::Dispatch& dispatch : planned.program.run.dispatches) {
    if (sym::evaluate(dispatch.tasks, sizes) > 0) families.push_back(dispatch.family);
  }
  return families;
}

TEST(GpuFamilies, TransposeThroughTiles) {
  constexpr std::string_view text = R"(
%0 = input "x" f32[b, m, n]
%1 = compute f32[b, n, m] %0[i0, i2, i1]
output "y" = %1
)";
  EXPECT_THAT(families_at(text, {{"b", 2}, {"m", 67}, {"n", 45}}), ElementsAre("transpose"));
  EXPECT_THAT(families_at(text, {{"b", 2}, {"m", 0}, {"n", 45}}), IsEmpty());
}

TEST(GpuFamilies, SplitALongReductionOverTwoDispatches) {
  constexpr std::string_view rows = R"(
%0 = input "x" f32[m, n]
%1 = compute f32[m] max[n] %0[i0, r0]
output "y" = %1
)";
  EXPECT_THAT(families_at(rows, {{"m", 3}, {"n", 1001}}), ElementsAre("rows"));
  EXPECT_THAT(families_at(rows, {{"m", 2}, {"n", 40009}}), ElementsAre("rows", "rows"));
  constexpr std::string_view columns = R"(
%0 = input "x" f32[m, n]
%1 = compute f32[n] sum[m] %0[r0, i0]
output "y" = %1
)";
  EXPECT_THAT(families_at(columns, {{"m", 301}, {"n", 37}}), ElementsAre("columns"));
  EXPECT_THAT(families_at(columns, {{"m", 4099}, {"n", 5}}), ElementsAre("columns", "columns"));
}

TEST(GpuFamilies, FuseASoftmaxWhoseRowFitsWorkgroupMemory) {
  constexpr std::string_view text = R"(
%0 = input "x" f32[m, n]
%1 = compute f32[m] max[n] %0[i0, r0]
%2 = compute f32[m, n] exp(%0[i0, i1] - %1[i0])
%3 = compute f32[m] sum[n] %2[i0, r0]
%4 = compute f32[m, n] %2[i0, i1] / %3[i0]
output "y" = %4
)";
  EXPECT_THAT(families_at(text, {{"m", 3}, {"n", 3001}}), ElementsAre("rows"));
  EXPECT_GT(families_at(text, {{"m", 2}, {"n", 5003}}).size(), 1);
}

TEST(GpuFamilies, LeaveNoThreadAloneWithALongColumnOfAFusedGroup) {
  constexpr std::string_view text = R"(
%0 = input "x" i32[m, n]
%1 = compute i32[n] sum[m] %0[r0, i0]
%2 = compute i32[] max[n] %1[r0]
output "y" = %2
)";
  EXPECT_EQ(families_at(text, {{"m", 9}, {"n", 2}}).size(), 1);
  EXPECT_EQ(families_at(text, {{"m", 70001}, {"n", 2}}).size(), 3);
}

// `score` is in terms of %2, and `weight` of the softmax %7.
std::string attention(int features, int values, std::string_view score = "%2[i0, i1, i2]",
                      std::string_view weight = "%7[i0, i1, i2]") {
  return fmt::format(R"(
%0 = input "q" f32[b, m, {0}]
%1 = input "k" f32[b, n, {0}]
%2 = compute f32[b, m, n] sum[{0}] %0[i0, i1, r0] * %1[i0, i2, r0]
%3 = compute f32[b, m, n] {2}
%4 = compute f32[b, m] max[n] %3[i0, i1, r0]
%5 = compute f32[b, m, n] exp(%3[i0, i1, i2] - %4[i0, i1])
%6 = compute f32[b, m] sum[n] %5[i0, i1, r0]
%7 = compute f32[b, m, n] %5[i0, i1, i2] / %6[i0, i1]
%8 = compute f32[b, m, n] {3}
%9 = input "v" f32[b, n, {1}]
%10 = compute f32[b, m, {1}] sum[n] %8[i0, i1, r0] * %9[i0, r0, i2]
output "y" = %10
)",
                     features, values, score, weight);
}

TEST(GpuFamilies, AttendInOneDispatch) {
  const std::string text = attention(20, 20);
  for (const auto& [queries, keys] : {std::pair(5, 131), {35, 131}, {5, 0}}) {
    EXPECT_THAT(families_at(text, {{"b", 2}, {"m", queries}, {"n", keys}}),
                ElementsAre("attention"));
  }
  EXPECT_THAT(families_at(attention(4, 68), {{"b", 1}, {"m", 9}, {"n", 65}}),
              ElementsAre("attention"));
}

TEST(GpuFamilies, AttendForAFewQueriesInPiecesThatASecondDispatchMerges) {
  EXPECT_THAT(families_at(attention(20, 20), {{"b", 2}, {"m", 3}, {"n", 131}}),
              ElementsAre("attention", "attention"));
}

// The first rows have no key, and the others lose their first block or their last.
TEST(GpuFamilies, AttendUnderMasksThatHideWholeBlocksAndRows) {
  for (const std::string& text :
       {attention(8, 40, "select(index(i2) < index(2*i1 - 3), %2[i0, i1, i2], -inf)"),
        attention(8, 40, "select(index(i2) < index(72 - i1), -inf, %2[i0, i1, i2])",
                  "select(~(%7[i0, i1, i2] == %7[i0, i1, i2]), 0.0, %7[i0, i1, i2])")}) {
    EXPECT_THAT(families_at(text, {{"b", 1}, {"m", 37}, {"n", 70}}), ElementsAre("attention"));
  }
}

TEST(GpuFamilies, StoreTheScoresOfAnyOtherChain) {
  for (const std::string& text :
       {attention(20, 132), attention(20, 20, "%2[i0, i1, i2]", "%7[i0, i1, i2] + 1.0")}) {
    EXPECT_THAT(families_at(text, {{"b", 2}, {"m", 67}, {"n", 37}}),
                ElementsAre("attention", "attention"));
  }
}

TEST(GpuFamilies, ShareTheStepsOfAFewRowsOfAnyWeights) {
  for (const char* weights :
       {"%2 = constant f32[128, 70] {...}\n%3 = compute f32[128, 70] %2[i0, i1]",
        "%2 = constant u8[128, 70] {...}\n%3 = compute f32[128, 70] "
        "f32((i32(%2[i0, i1]) & 15_i32) - 8_i32) * %1[i0/32, i1]",
        "%2 = constant f16[128, 70] {...}\n%3 = compute f32[128, 70] "
        "f32(%2[i0, i1])"}) {
    const std::string text = fmt::format(R"(
%0 = input "a" f32[b, m, 128]
%1 = constant f32[4, 70] {{...}}
{}
%4 = compute f32[b, m, 70] sum[128] %0[i0, i1, r0] * %3[r0, i2]
%5 = compute f32[b, m, 70] %4[i0, i1, i2] + %1[0, i2]
output "y" = %5
)",
                                         weights);
    for (const auto& [batch, rows] : {std::pair(1, 1), {3, 3}, {1, 33}}) {
      EXPECT_THAT(families_at(text, {{"b", batch}, {"m", rows}}), ElementsAre("contraction"));
    }
  }
}

TEST(GpuFamilies, SplitTheStepsOfALongProductThatHasFewTiles) {
  constexpr std::string_view text = R"(
%0 = input "x" f32[1, 1, w, 704]
%1 = constant f32[3, 704, 12] {...}
%2 = compute f32[w, 12] sum[3, 704] %0[0, 0, i0 + r0 - 1, r1 if i0 + r0 >= 1 and i0 + r0 <= w] * %1[r0, r1, i1]
%3 = compute f32[w, 12] max(%2[i0, i1], 0.0)
output "y" = %3
)";
  EXPECT_THAT(families_at(text, {{"w", 7}}), ElementsAre("contraction", "contraction"));
  // One tile is enough for a device of one compute unit.
  EXPECT_THAT(families_at(text, {{"w", 7}, {"threads", 1}}), ElementsAre("contraction"));
}

TEST(GpuFamilies, MultiplyInTallTiles) {
  constexpr std::string_view text = R"(
%0 = input "a" f32[m, 132]
%1 = constant f32[132, 67] {...}
%2 = compute f32[m, 67] sum[132] %0[i0, r0] * %1[r0, i1]
output "y" = %2
)";
  setenv("ANYSHAPE_GPU_TILES", "128", 1);
  EXPECT_THAT(families_at(text, {{"m", 147}}), ElementsAre("contraction"));
  unsetenv("ANYSHAPE_GPU_TILES");
}

TEST(GpuFamilies, MultiplyAnyNumberOfRowsInOneDispatch) {
  constexpr std::string_view text = R"(
%0 = input "a" f32[m, 50]
%1 = constant f32[50, 70] {...}
%2 = compute f32[m, 70] sum[50] %0[i0, r0] * %1[r0, i1]
%3 = compute f32[m, 70] max(%2[i0, i1], 0.0)
output "y" = %3
)";
  for (const int rows : {1, 5, 131}) {
    EXPECT_THAT(families_at(text, {{"m", rows}}), ElementsAre("contraction"));
  }
}

}  // namespace
}  // namespace anyshape::testing
