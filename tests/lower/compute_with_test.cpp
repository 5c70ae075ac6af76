// Reductions with several accumulators.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>

#include "compiler/backend.h"
#include "gpu_nests.h"
#include "ir_text/parse_function.h"
#include "nest.h"
#include "plan/build.h"
#include "support/arrays.h"
#include "support/errors.h"
#include "support/oracle.h"

namespace anyshape::lower {
namespace {

using schedule::Loop;
using schedule::Schedule;
using schedule::Split;
using schedule::Tail;
using tensor::Function;

constexpr std::string_view shifted = "exp(%0[i0, r0] - max(%1[i0], -1e30))";

// A statistic of each row, a sum that may read it, and a result of both.
Function two_statistics(std::string_view first, std::string_view term,
                        std::string_view result = "%1[i0] + %2[i0]") {
  return tensor::parse_function(fmt::format(R"(
%0 = input "x" f32[m, n]
%1 = compute f32[m] fused_into %3 {}[n] %0[i0, r0]
%2 = compute f32[m] fused_into %3 sum[n] {}
%3 = compute f32[m] {}
output "y" = %3
)",
                                            first, term, result));
}

// A task has `rows` rows, and takes them through both reductions 4 terms at a time.
Schedule in_one_pass(Function group, int64_t rows = 1, Tail tail = Tail::guard) {
  Schedule schedule(std::move(group));
  const Loop task =
      rows == 1 ? Schedule::axis(3, 0) : schedule.split(Schedule::axis(3, 0), rows).outer;
  schedule.bind_tasks(task);
  schedule.compute_at(2, task);
  const Split terms = schedule.split(schedule.reduction_axis(2, 0), 4, tail);
  schedule.reorder({terms.outer, Schedule::axis(2, 0), terms.inner});
  schedule.compute_with(1, terms.outer);
  return schedule;
}

// The same with a row for each workgroup, whose 4 threads each keep a part of the sum.
Schedule across_threads(const Function& group) {
  Schedule schedule(group);
  schedule.bind_workgroups(Schedule::axis(3, 0));
  schedule.compute_at(2, Schedule::axis(3, 0));
  const Split terms = schedule.split(schedule.reduction_axis(2, 0), 4);
  schedule.bind_threads({terms.inner});
  schedule.rfactor(terms.outer);
  schedule.compute_with(1, terms.outer);
  schedule.bind_threads({schedule.reduction_axis(1, 0)});
  schedule.rfactor(schedule.reduction_axis(1, 0));
  return schedule;
}

// Rows whose maximum rises late, with blocks that are wholly −infinity before it.
std::vector<Array> rising_rows(const Function& function, int64_t rows, int64_t length) {
  testing::Random random(1);
  std::vector<Array> inputs =
      testing::random_inputs(function, {{"m", rows}, {"n", length}}, random);
  std::vector<float> values(rows * length);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t column = i % length;
    values[i] =
        column < i / length * 3 ? -INFINITY : static_cast<float>(column * 37 % 11 + column) * 20;
  }
  inputs[0] = testing::floats({rows, length}, values);
  return inputs;
}

std::string difference_on_cpu(const Function& function, std::span<const Array> inputs,
                              const std::function<Schedule(const Function&)>& scheduler) {
  plan::Resources resources;
  module::Program program{.target = target::host_target()};
  program.run = plan::build_plan(
      function, 1, [&](const Function& group) { return recipe_of({"test", scheduler(group)}); },
      resources);
  compiler::add_code(program, std::move(resources.kernels()));
  return testing::difference_from_evaluator(program, function, inputs);
}

std::string refusal(const Schedule& schedule) {
  return testing::error_of(ErrorCode::internal, [&] { generate_loops(schedule); });
}

TEST(ComputeWith, TakesTwoReductionsInOnePass) {
  EXPECT_EQ(nest_of(in_one_pass(two_statistics("sum", "%0[i0, r0] * %0[i0, r0]"))), R"(
kernel kernel(x: f32, out: f32; m, n) {
  for out.i0 in m task {
    allocate t1: f32[1]
    t1[0] = 0.0
    allocate t2: f32[1]
    t2[0] = 0.0
    for t2.r0o in (n + 3)/4 {
      let t2.r0i.n = min(n - 4*t2.r0o, 4)
      for t1.r0 in t2.r0i.n {
        t1[0] += x[n*out.i0 + t1.r0 + 4*t2.r0o]
      }
      for t2.r0i in t2.r0i.n {
        t2[0] += x[n*out.i0 + t2.r0i + 4*t2.r0o] * x[n*out.i0 + t2.r0i + 4*t2.r0o]
      }
    }
    out[out.i0] = t1[0] + t2[0]
  }
}
)");
}

TEST(ComputeWith, RescalesASumWhenTheMaximumRises) {
  EXPECT_EQ(nest_of(in_one_pass(two_statistics("max", shifted))), R"(
kernel kernel(x: f32, out: f32; m, n) {
  for out.i0 in m task {
    allocate t1: f32[1]
    t1[0] = -inf
    allocate t2: f32[1]
    t2[0] = 0.0
    for t2.r0o in (n + 3)/4 {
      let t2.r0i.n = min(n - 4*t2.r0o, 4)
      allocate t1.earlier: f32[1]
      t1.earlier[0] = t1[0]
      for t1.r0 in t2.r0i.n {
        t1[0] max= x[n*out.i0 + t1.r0 + 4*t2.r0o]
      }
      if t2.r0o >= 1 {
        t2[0] *= exp(max(t1.earlier[0], -1e+30) - max(t1[0], -1e+30))
      }
      for t2.r0i in t2.r0i.n {
        t2[0] += exp(x[n*out.i0 + t2.r0i + 4*t2.r0o] - max(t1[0], -1e+30))
      }
    }
    out[out.i0] = t1[0] + t2[0]
  }
}
)");
}

TEST(ComputeWith, AgreesWithTheEvaluator) {
  for (const Function& function :
       {two_statistics("min", "%0[i0, r0]", "select(%1[i0] < 0.0, -1.0, %1[i0] + %2[i0])"),
        two_statistics("max", shifted, "%2[i0]"),
        two_statistics("max", fmt::format("f32(index(r0)) * {} / 3.0", shifted), "%2[i0]")}) {
    std::vector<std::vector<Array>> input_sets;
    for (const int64_t length : {0, 1, 4, 23})
      input_sets.push_back(rising_rows(function, 5, length));
    for (const std::vector<Array>& inputs : input_sets) {
      EXPECT_EQ(difference_on_cpu(
                    function, inputs,
                    [](const Function& group) { return in_one_pass(group, 3, Tail::peel); }),
                "");
    }
    EXPECT_EQ(testing::difference_on_gpu(testing::plan_on_gpu(function, across_threads), function,
                                         input_sets),
              "");
  }
}

TEST(ComputeWith, RefusesASumThatNoRescalingMends) {
  for (const auto& [first, term] : std::vector<std::pair<std::string_view, std::string>>{
           {"max", "%0[i0, r0] - %1[i0]"},
           {"max", "exp(%0[i0, r0] - %1[i0])"},
           {"max", "exp(%0[i0, r0] - max(%1[i0], -inf))"},
           {"max", fmt::format("{} + 1.0", shifted)},
           {"max", fmt::format("{0} * {0}", shifted)},
           {"max", fmt::format("1.0 / {}", shifted)},
           {"max", "exp(2.0 * %0[i0, r0] - max(%1[i0], -1e30))"},
           {"sum", std::string(shifted)}}) {
    EXPECT_THAT(refusal(in_one_pass(two_statistics(first, term))),
                ::testing::HasSubstr("t2 reads an accumulator before its loop has ended"))
        << term;
  }
}

TEST(ComputeWith, RefusesALoopThatWouldTakeTermsTwiceOrNever) {
  Schedule inner = in_one_pass(two_statistics("max", shifted), 3);
  const std::vector<Loop> loops = inner.loops(2);
  inner.reorder({loops[1], loops[0]});
  EXPECT_THAT(refusal(inner), ::testing::HasSubstr("is inside another loop of its stage"));

  inner.compute_with(1, loops[2]);
  EXPECT_THAT(refusal(inner), ::testing::HasSubstr("is not the outer half of a reduction axis"));

  Function bounded = two_statistics("max", shifted);
  bounded[2].reduction_bound = tensor::output_axis(0, bounded[2].shape[0]) + 1;
  EXPECT_THAT(refusal(in_one_pass(bounded)), ::testing::HasSubstr("another number of terms"));

  Function shorter = two_statistics("max", shifted);
  shorter[1].reduction = {3};
  EXPECT_THAT(refusal(in_one_pass(shorter)), ::testing::HasSubstr("one axis of one length"));
}

}  // namespace
}  // namespace anyshape::lower
