#include "plan/build.h"

#include <gtest/gtest.h>

#include "ir_text/parse_function.h"
#include "module/plan_text.h"
#include "module/verify.h"
#include "tensor/text/text.h"

namespace anyshape::plan {
namespace {

// A task for each iteration of the result's outermost loop, which also holds the other stages.
lower::Recipe by_rows(tensor::Function group) {
  schedule::Schedule schedule(std::move(group));
  const schedule::Loop row = schedule.loops(schedule.result()).at(0);
  schedule.bind_tasks(row);
  for (tensor::Value stage = 0; stage < schedule.result(); ++stage) {
    if (schedule.group()[stage].kind == tensor::OpKind::compute) schedule.compute_at(stage, row);
  }
  return lower::recipe_of({"test", std::move(schedule)});
}

module::Plan plan_of(std::string_view text, int model_inputs, Resources& resources) {
  module::Plan plan = build_plan(tensor::parse_function(text), model_inputs, by_rows, resources);
  module::verify(plan);
  return plan;
}

std::string planned(std::string_view text, int model_inputs = 1) {
  Resources resources;
  return "\n" + module::to_string(plan_of(text, model_inputs, resources));
}

TEST(Plan, HasPortsChecksBuffersAndADispatchForEachGroup) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, 2]
%1 = input "prepared0" f32[2]
%2 = constant f32[2] {1.0, 2.0}
%3 = compute f32[n, 2] %0[i0, i1] * %1[i1] + %2[i1] from "first"
%4 = compute f32[2, n] %3[i1, i0] from "second"
check n < 9 "first": "{} is too many", n
output "y" = %4
)";
  EXPECT_EQ(planned(before), R"(
input 'x': f32[n, 2]
output 'y': f32[2, n]
check -n + 8 >= 0, else first: "{} is too many" with n
%0 = input 0, 8*n bytes
%1 = prepared 0, 8 bytes
%2 = weight 0, 8 bytes
%3 = arena, 8*n bytes, live 0..1
%4 = output 0, 8*n bytes
0: test kernel 0(%0, %1, %2, %3; n), select(8*n - 1, n, 0) tasks  # first
1: test kernel 1(%3, %4; n), select(8*n - 1, 2, 0) tasks, copy (no kernel before or after it can do its indexing)  # second
)");
}

TEST(Plan, SharesAKernelBetweenGroupsThatDifferOnlyInTheirSizes) {
  constexpr std::string_view before = R"(
%0 = input "a" f32[n]
%1 = input "b" f32[m]
%2 = compute f32[n] exp(%0[i0])
%3 = compute f32[m] exp(%1[i0])
%4 = compute f32[m] -%1[i0]
output "x" = %2
output "y" = %3
output "z" = %4
)";
  EXPECT_EQ(planned(before, 2), R"(
input 'a': f32[n]
input 'b': f32[m]
output 'x': f32[n]
output 'y': f32[m]
output 'z': f32[m]
%0 = input 0, 4*n bytes
%1 = input 1, 4*m bytes
%2 = output 0, 4*n bytes
%3 = output 1, 4*m bytes
%4 = output 2, 4*m bytes
0: test kernel 0(%0, %2; n), select(4*n - 1, n, 0) tasks
1: test kernel 0(%1, %3; m), select(4*m - 1, m, 0) tasks
2: test kernel 1(%1, %4; m), select(4*m - 1, m, 0) tasks
)");
}

TEST(Plan, AsksForScratchWhereAStageHasARunTimeSize) {
  constexpr std::string_view before = R"(
%0 = input "x" f32[n, m]
%1 = compute f32[n, m] fused_into %2 exp(%0[i0, i1])
%2 = compute f32[n] sum[m] %1[i0, r0]
output "y" = %2
)";
  EXPECT_EQ(planned(before), R"(
input 'x': f32[n, m]
output 'y': f32[n]
%0 = input 0, 4*m*n bytes
%1 = output 0, 4*n bytes
0: test kernel 0(%0, %1; n, m), select(4*n - 1, n, 0) tasks, scratch 64*((m + 15)/16) + 256
)");
}

TEST(Plan, BlamesABadIndexOnTheSiteOfItsOwnDispatch) {
  Resources resources;
  const module::Plan plan = plan_of(R"(
%0 = input "ids" i64[n]
%1 = constant f32[30] {...}
%2 = compute f32[n] %1[d0 where d0 = checked(%0[i0], 30, site 1)]
%3 = compute f32[n] %1[d0 where d0 = checked(%0[i0], 30, site 0)]
site 0 "late"
site 1 "early"
output "a" = %2
output "b" = %3
)",
                                    1, resources);
  EXPECT_EQ(resources.kernels().size(), 1U);
  EXPECT_EQ(plan.dispatches.at(0).index_origins, std::vector<std::string>{"early"});
  EXPECT_EQ(plan.dispatches.at(1).index_origins, std::vector<std::string>{"late"});
}

TEST(Plan, DeclaresTheBytesThatEachAddressReaches) {
  Resources resources;
  const module::Plan plan = plan_of(R"(
%0 = input "x" f32[n, 6]
%1 = view f32[n, 2, 3] strides[6, -2, 0] %0[i0, 4 - 2*i1]
%2 = compute f32[n, 2, 3] exp(%1[i0, i1, i2])
output "y" = %2
)",
                                    1, resources);
  const auto range_at = [&](int address, int64_t n) {
    const module::Address& found = plan.dispatches.at(0).addresses.at(address);
    return std::tuple(sym::evaluate(found.first_byte, {{"n", n}}),
                      sym::evaluate(found.end_byte, {{"n", n}}), found.is_written);
  };
  EXPECT_EQ(range_at(0, 3), std::tuple(4 * 2, 4 * 17, false));
  EXPECT_EQ(range_at(0, 0), std::tuple(4 * 4, 4 * 4, false));
  EXPECT_EQ(range_at(1, 3), std::tuple(0, 4 * 18, true));
}

TEST(Plan, HasADispatchForEachLaunchAndCountsTheWorkOnce) {
  // One launch below 100 elements; else two, through a scratch block.
  const sym::Expr n = sym::symbol("n");
  const Scheduler scheduler = [&](tensor::Function group) {
    lower::Recipe recipe = by_rows(std::move(group));
    recipe.launches.resize(3, lower::Launch(recipe.launches[0]));
    recipe.launches[0].condition = 99 - n;
    recipe.launches[1].condition = recipe.launches[2].condition = n - 100;
    recipe.launches[1].operands[1].memory = recipe.launches[2].operands[0].memory = 2;
    recipe.scratch_bytes = {sym::select(n - 100, 4 * n, 0)};
    return recipe;
  };
  Resources resources;
  const module::Plan plan = build_plan(tensor::parse_function(R"(
%0 = input "x" f32[n]
%1 = compute f32[n] exp(%0[i0])
output "y" = %1
)"),
                                       1, scheduler, resources);
  module::verify(plan);
  EXPECT_EQ("\n" + module::to_string(plan), R"(
input 'x': f32[n]
output 'y': f32[n]
%0 = input 0, 4*n bytes
%1 = output 0, 4*n bytes
%2 = arena, select(n - 100, 4*n, 0) bytes, live 1..2
0: test kernel 0(%0, %1; n), select(4*n - 1, select(-n + 99, n, 0), 0) tasks
1: test kernel 0(%0, %2; n), select(4*n - 1, select(n - 100, n, 0), 0) tasks
2: test kernel 0(%2, %1; n), select(4*n - 1, select(n - 100, n, 0), 0) tasks
)");
  for (const int64_t size : {99, 100}) {
    sym::Expr total;
    for (const module::Dispatch& dispatch : plan.dispatches) {
      total += dispatch.operations + dispatch.bytes_read + dispatch.bytes_written;
    }
    EXPECT_EQ(sym::evaluate(total, {{"n", size}}), (size < 100 ? 9 : 17) * size);
  }
}

TEST(Resources, HoldEachWeightOnce) {
  const Bytes weight = Bytes::own(std::vector<std::byte>(8));
  Resources resources;
  EXPECT_EQ(resources.add_weight(weight), 0);
  EXPECT_EQ(resources.add_weight(weight.slice(0, 4)), 1);
  EXPECT_EQ(resources.add_weight(weight), 0);
  EXPECT_EQ(resources.weights().size(), 2U);
}

}  // namespace
}  // namespace anyshape::plan
