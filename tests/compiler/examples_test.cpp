// A function of each family on every target, and sizes beyond those of the random tests.

#include "compiled.h"
#include "ir_text/parse_function.h"
#include "module/elf.h"
#include "runtime/model.h"
#include "support/arrays.h"
#include "support/emulated.h"
#include "support/errors.h"
#include "tensor/eval/evaluate.h"

namespace anyshape::testing {
namespace {

constexpr std::string_view transformer = R"(
%0 = input "ids" i64[b, n]
%1 = constant f32[100, 20] {...}
%2 = compute f32[b, n, 20] %1[d0, i2 where d0 = checked(%0[i0, i1], 100, site 0)]
%3 = constant f32[20, 20] {...}
%4 = compute f32[b, n, 20] sum[20] %2[i0, i1, r0] * %3[r0, i2]
%5 = compute f32[b, n, 20] erf(%4[i0, i1, i2]) + %2[i0, i1, i2]
%6 = compute f32[b, n, n] sum[20] %5[i0, i1, r0] * %2[i0, i2, r0]
%7 = compute f32[b, n] max[n] %6[i0, i1, r0]
%8 = compute f32[b, n, n] exp(%6[i0, i1, i2] - %7[i0, i1])
%9 = compute f32[b, n] sum[n] %8[i0, i1, r0]
%10 = compute f32[b, n, n] %8[i0, i1, i2] / %9[i0, i1]
%11 = compute f32[b, n, 20] sum[n] %10[i0, i1, r0] * %5[i0, r0, i2]
%12 = compute f32[b, n] sum[20] %11[i0, i1, r0] * %11[i0, i1, r0]
%13 = compute f32[b, n, 20] %11[i0, i1, i2] / sqrt(%12[i0, i1] + 1.0)
site 0 "the embedding"
output "y" = %13
)";

constexpr std::string_view convolutions = R"(
symbol h in [5, inf]
symbol w in [5, inf]
%0 = input "x" f32[1, 3, h, w]
%1 = constant f32[33, 3, 3, 3] {...}
%2 = compute f32[1, 33, h, w] sum[3, 3, 3] %0[0, r2, i2 + r0 - 1, i3 + r1 - 1 if i2 + r0 >= 1 and i2 + r0 <= h and i3 + r1 >= 1 and i3 + r1 <= w] * %1[i1, r2, r0, r1]
%3 = compute f32[1, 33, h, w] max(%2[0, i1, i2, i3], 0.0)
%4 = constant f32[18, 33, 3, 3] {...}
%5 = compute f32[1, 18, h - 2, w - 2] sum[3, 3, 33] %3[0, r2, i2 + r0, i3 + r1] * %4[i1, r2, r0, r1]
%6 = compute f32[1, 18, (h - 3)/2, (w - 3)/2] max[3, 3] %5[0, i1, 2*i2 + r0, 2*i3 + r1]
output "y" = %6
)";

TEST(EveryTarget, CompilesEachFamilyToAnImageThatRunsRightWhereItCan) {
  for (const char* name : {"x86-64-v2", "x86-64-v3", "x86-64-v4", "aarch64"}) {
    const target::Target target = target::parse_target(name);
    const bool runs =
        target::runs_on_host(target) || (target.name == "aarch64" && can_emulate_aarch64());
    for (const std::string_view text : {transformer, convolutions}) {
      const tensor::Function function = tensor::parse_function(text);
      const module::Program program = compile(function, target);
      // Reading refuses an image that imports a symbol or needs a relocation.
      EXPECT_EQ(module::elf::read_shared_object(program.image).functions.size(),
                program.kernels.size());
      Random random(3);
      EXPECT_EQ(difference_at_random_sizes(program, function, random, runs ? 5 : 0), "") << name;
    }
  }
}

std::string difference_at(std::string_view text, const sym::Values& sizes) {
  const tensor::Function function = tensor::parse_function(text);
  Random random(1);
  return difference_from_evaluator(compile(function, target::host_target()), function,
                                   random_inputs(function, sizes, random));
}

TEST(EmptyInputs, AreNotReadToPackAnOperandThatHasNoBatchAxis) {
  constexpr std::string_view text = R"(
%0 = input "a" f32[n, 4, 17]
%1 = input "b" f32[n, 17, 5]
%2 = compute f32[min(n, 1), 4, 5] sum[17] %0[0, i1, r0] * %1[0, r0, i2]
output "y" = %2
)";
  EXPECT_EQ(difference_at(text, {{"n", 0}}), "");
  EXPECT_EQ(difference_at(text, {{"n", 3}}), "");
}

TEST(LargeSizes, ShareTheLongRowOfAMapBetweenTasks) {
  constexpr std::string_view text = R"(
%0 = input "x" f32[2, n]
%1 = compute f32[2, n] %0[i0, i1] * %0[1, i1]
output "y" = %1
)";
  EXPECT_EQ(difference_at(text, {{"n", 20011}}), "");
}

TEST(LargeSizes, CutAProductIntoBlocksOfRowsAndPanels) {
  constexpr std::string_view text = R"(
%0 = input "a" f32[m, k]
%1 = input "b" f32[k, n]
%2 = compute f32[m, n] sum[k] %0[i0, r0] * %1[r0, i1]
output "y" = %2
)";
  EXPECT_EQ(difference_at(text, {{"m", 211}, {"k", 9}, {"n", 301}}), "");
  EXPECT_EQ(difference_at(text, {{"m", 13}, {"k", 4099}, {"n", 35}}), "");
}

TEST(LargeSizes, ShareAWideWinogradConvolutionByOutputChannel) {
  constexpr std::string_view text = R"(
%0 = input "x" f32[b, 97, h, w]
%1 = constant f32[173, 97, 3, 3] {...}
%2 = compute f32[b, 173, max(h - 2, 0), max(w - 2, 0)] sum[3, 3, 97] %0[i0, r2, i2 + r0, i3 + r1] * %1[i1, r2, r0, r1]
output "y" = %2
)";
  EXPECT_EQ(difference_at(text, {{"b", 2}, {"h", 5}, {"w", 7}}), "");
}

TEST(CompiledProgram, RunsInTheRuntimesArenaAndNamesTheNodeOfABadIndex) {
  const tensor::Function function = tensor::parse_function(transformer);
  const module::Signature signature{.inputs = {{"ids", DType::i64, {{-1, "b"}, {-1, "n"}}}},
                                    .outputs = {{"y", DType::f32, {{}, {}, {}}}}};
  runtime::Model model(signature, {compile(function, target::host_target())}, 7);
  const auto run = [&](const Array& ids) { return model.run({{runtime::Input::of("ids", ids)}}); };
  EXPECT_EQ(error_of(ErrorCode::invalid_input, [&] { run(integers({1, 3}, {5, 100, -1})); }),
            "the embedding: index 100 is outside its table of 100 rows");
  Random random(1);
  for (const int length : {0, 1, 77}) {
    const std::vector<Array> inputs = random_inputs(function, {{"b", 3}, {"n", length}}, random);
    EXPECT_EQ(difference(run(inputs[0]), tensor::evaluate(function, inputs), 2e-4), "");
  }
}

}  // namespace
}  // namespace anyshape::testing
