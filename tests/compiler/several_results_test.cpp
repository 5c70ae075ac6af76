// Groups whose kernel stores more than its last stage.

#include <gmock/gmock.h>

#include "compiled.h"
#include "ir_text/parse_function.h"
#include "support/checked.h"

namespace anyshape::testing {
namespace {

using tensor::Function;

// The dispatches that run at `sizes`, after checking their results on both devices.
struct Dispatches {
  int on_cpu = 0;
  int on_gpu = 0;
  bool operator==(const Dispatches&) const = default;
  friend void PrintTo(const Dispatches& counts, std::ostream* out) {
    *out << counts.on_cpu << " and " << counts.on_gpu;
  }
};

Dispatches dispatches_at(std::string_view text, sym::Values sizes) {
  sizes.emplace(module::threads_symbol, 2);
  const Function function = tensor::parse_function(text);
  Random random(1);
  const std::vector<std::vector<Array>> inputs{random_inputs(function, sizes, random)};
  const module::Program cpu = compiler::compile_program(function, target::host_target());
  EXPECT_EQ(difference_from_evaluator(cpu, function, inputs[0]), "");
  const compiler::PlannedProgram gpu =
      compiler::plan_program(function, target::parse_target("spirv"));
  EXPECT_EQ(difference_on_gpu(gpu, function, inputs, {.lanes = {32}}), "");
  const auto count = [&](const module::Plan& plan) {
    return static_cast<int>(std::ranges::count_if(plan.dispatches, [&](const auto& dispatch) {
      return sym::evaluate(dispatch.tasks, sizes) > 0;
    }));
  };
  return {count(cpu.run), count(gpu.program.run)};
}

constexpr std::string_view residual_norm = R"(
symbol n in [1, inf]
%0 = input "x" f32[m, n]
%1 = input "skip" f32[m, n]
%2 = compute f32[m, n] %0[i0, i1] + %1[i0, i1]
%3 = compute f32[m] sum[n] %2[i0, r0] * %2[i0, r0]
%4 = compute f32[m, n] %2[i0, i1] / sqrt(%3[i0] + 1.0)
output "y" = %4
output "sum" = %2
output "squares" = %3
)";

TEST(SeveralResults, ComeFromOneKernel) {
  EXPECT_EQ(dispatches_at(residual_norm, {{"m", 7}, {"n", 301}}), (Dispatches{1, 1}));
  EXPECT_EQ(dispatches_at(residual_norm, {{"m", 0}, {"n", 3}}), (Dispatches{0, 0}));
}

TEST(SeveralResults, AreAllWrittenWhenARowDoesNotFitAWorkgroup) {
  EXPECT_EQ(dispatches_at(residual_norm, {{"m", 2}, {"n", 5003}}), (Dispatches{1, 3}));
}

TEST(SeveralResults, FeedLaterKernels) {
  constexpr std::string_view text = R"(
%0 = input "x" f32[m, 24]
%1 = compute f32[m, 24] exp(%0[i0, i1])
%2 = compute f32[m] max[20] %1[i0, r0]
%3 = compute f32[m, 20] %1[i0, i1] / %2[i0]
%4 = compute f32[24] sum[m] %1[r0, i0]
output "y" = %3
output "z" = %4
)";
  EXPECT_EQ(dispatches_at(text, {{"m", 9}}), (Dispatches{2, 2}));
}

TEST(SeveralResults, LeaveOutWhatTheLastResultsTasksWouldNotCover) {
  constexpr std::string_view fewer_rows = R"(
%0 = input "x" f32[9, 24]
%1 = compute f32[9] max[24] %0[i0, r0]
%2 = compute f32[5, 24] %0[i0, i1] - %1[i0]
output "y" = %2
output "z" = %1
)";
  EXPECT_EQ(dispatches_at(fewer_rows, {}), (Dispatches{2, 2}));
  constexpr std::string_view empty_rows = R"(
%0 = input "x" f32[m, n]
%1 = compute f32[m] sum[n] %0[i0, r0]
%2 = compute f32[m, n] %0[i0, i1] - %1[i0]
output "y" = %2
output "z" = %1
)";
  EXPECT_EQ(dispatches_at(empty_rows, {{"m", 3}, {"n", 0}}), (Dispatches{1, 1}));
}

}  // namespace
}  // namespace anyshape::testing
