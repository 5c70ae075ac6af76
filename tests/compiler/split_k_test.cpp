// Split-K on a CPU: where it is taken, and that the number of threads does not show in a result.

#include <fmt/format.h>

#include "compiled.h"
#include "ir_text/parse_function.h"
#include "runtime/model.h"

namespace anyshape::testing {
namespace {

std::string product(int k, int n) {
  return fmt::format(R"(
%0 = input "x" f32[m, {0}]
%1 = constant f32[{0}, {1}] {{...}}
%2 = compute f32[m, {1}] sum[{0}] %0[i0, r0] * %1[r0, i1]
%3 = compute f32[m, {1}] max(%2[i0, i1], -1.0)
output "y" = %3
)",
                     k, n);
}

constexpr std::string_view sum_of_everything = R"(
%0 = input "x" f32[m, n]
%1 = compute f32[] sum[m, n] %0[r0, r1] * %0[r0, r1] + 1.0
output "y" = %1
)";

module::Plan plan_of(std::string_view text) {
  tensor::Function function = tensor::parse_function(text);
  compiler::optimize(function);
  return compiler::plan_program(function, target::parse_target("x86-64-v3")).program.run;
}

// The number of tasks of each dispatch that runs.
std::vector<int64_t> tasks_at(const module::Plan& plan, sym::Values sizes, int threads) {
  sizes.emplace(module::threads_symbol, threads);
  std::vector<int64_t> tasks;
  tasks.reserve(plan.dispatches.size());
  for (const module::Dispatch& dispatch : plan.dispatches) {
    tasks.push_back(sym::evaluate(dispatch.tasks, sizes));
  }
  std::erase(tasks, 0);
  return tasks;
}

// Checks the result against the evaluator, and that it has the same bits on 1 thread and on 5.
void check(std::string_view text, const sym::Values& sizes) {
  const tensor::Function function = tensor::parse_function(text);
  const module::Program program = compile(function, target::host_target());
  Random random(1);
  const std::vector<Array> inputs = random_inputs(function, sizes, random);
  EXPECT_EQ(difference_from_evaluator(program, function, inputs), "") << text;

  const tensor::Op& input = function[0];
  const tensor::Op& output = function.ops.back();
  module::Signature signature{.inputs = {{"x", input.type}}, .outputs = {{"y", output.type}}};
  signature.inputs[0].shape.resize(input.rank());
  signature.outputs[0].shape.resize(output.rank());
  const auto run = [&](int threads) {
    return runtime::Model(signature, {program}, threads)
        .run({{runtime::Input::of("x", inputs[0])}});
  };
  EXPECT_EQ(difference(run(1), run(5), 0), "") << text;
}

TEST(CpuSplitK, SharesALongProductThatHasFewTiles) {
  const module::Plan plan = plan_of(product(32768, 10));
  for (const int threads : {1, 4, 64}) {
    const std::vector<int64_t> tasks = tasks_at(plan, {{"m", 2}}, threads);
    ASSERT_EQ(tasks.size(), 2);
    EXPECT_EQ(tasks[0], 16);
    EXPECT_EQ(tasks_at(plan, {{"m", 100}}, threads).size(), 1);
  }
  check(product(32768, 10), {{"m", 2}});
  check(product(7 * 2341, 3), {{"m", 9}});
}

TEST(CpuSplitK, SharesAReductionOfEverything) {
  const module::Plan plan = plan_of(sum_of_everything);
  for (const int threads : {1, 4, 64}) {
    EXPECT_EQ(tasks_at(plan, {{"m", 1000}, {"n", 1000}}, threads).size(), 2);
    EXPECT_EQ(tasks_at(plan, {{"m", 100}, {"n", 100}}, threads).size(), 1);
  }
  EXPECT_EQ(tasks_at(plan, {{"m", 1000}, {"n", 1000}}, 4).at(0), 32);
  check(sum_of_everything, {{"m", 523}, {"n", 509}});
  check(sum_of_everything, {{"m", 3}, {"n", 0}});
  check(R"(
%0 = input "x" f32[n]
%1 = compute f32[] sum[n] %0[r0]
output "y" = %1
)",
        {{"n", 262147}});
}

TEST(CpuSplitK, PadsTheLastPieceWithTheReducersIdentity) {
  check(R"(
%0 = input "x" i32[n, 2]
%1 = compute i32[2] min[n] %0[r0, i0] + 1_i32
output "y" = %1
)",
        {{"n", 262147}});
  check(R"(
%0 = input "x" u32[n]
%1 = compute u32[] product[n] %0[r0] * 2_u32 + 3_u32
output "y" = %1
)",
        {{"n", 262147}});
}

TEST(CpuSplitK, LeavesAStridedReductionWhole) {
  constexpr std::string_view text = R"(
%0 = input "x" f32[n, 2]
%1 = compute f32[] max[n] %0[r0, 1]
output "y" = %1
)";
  EXPECT_EQ(plan_of(text).dispatches.size(), 1);
}

TEST(CpuSplitK, AddsNoKernelWhereSizesRuleItOut) {
  // A classifier's head, a decoder's widest projection, and pooling over an open batch.
  EXPECT_EQ(plan_of(product(2048, 2)).dispatches.size(), 1);
  EXPECT_EQ(plan_of(product(18944, 256)).dispatches.size(), 1);
  EXPECT_EQ(plan_of(R"(
%0 = input "x" f32[b, n]
%1 = compute f32[b] sum[n] %0[i0, r0]
output "y" = %1
)")
                .dispatches.size(),
            1);
}

}  // namespace
}  // namespace anyshape::testing
