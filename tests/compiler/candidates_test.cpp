// Every candidate of every family, and not only the one that a run would take.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "compiler/backend.h"
#include "compiler/pipeline.h"
#include "graph/fuse/hoist.h"
#include "graph/layout/layout.h"
#include "graph/layout/reshape.h"
#include "graph/quantize/halves.h"
#include "graph/select/select.h"
#include "ir_text/parse_function.h"
#include "plan/build.h"
#include "schedule/cpu/families.h"
#include "schedule/gpu/families.h"
#include "support/checked.h"
#include "support/oracle.h"
#include "tensor/groups.h"
#include "tensor/text/text.h"

namespace anyshape::testing {
namespace {

using schedule::gpu::Method;
using tensor::Function;
using tensor::GroupKind;

struct Example {
  GroupKind kind;  ///< Of one of its groups.
  std::string text;
  sym::Values sizes;
};

std::string attention(std::string_view weight, int features = 8, int values = 12) {
  return fmt::format(R"(
%0 = input "q" f32[b, m, {1}]
%1 = input "k" f32[b, n, {1}]
%2 = input "v" f32[b, n, {2}]
%3 = compute f32[b, m, n] sum[{1}] %0[i0, i1, r0] * %1[i0, i2, r0]
%4 = compute f32[b, m] max[n] %3[i0, i1, r0]
%5 = compute f32[b, m, n] exp(%3[i0, i1, i2] - %4[i0, i1])
%6 = compute f32[b, m] sum[n] %5[i0, i1, r0]
%7 = compute f32[b, m, n] {0}
%8 = compute f32[b, m, {2}] sum[n] %7[i0, i1, r0] * %2[i0, r0, i2]
output "y" = %8
)",
                     weight, features, values);
}

std::string product(int k, int n) {
  return fmt::format(R"(
%0 = input "a" f32[m, {0}]
%1 = constant f32[{0}, {1}] {{...}}
%2 = compute f32[m, {1}] sum[{0}] %0[i0, r0] * %1[r0, i1]
%3 = compute f32[m, {1}] max(%2[i0, i1], 0.25)
output "y" = %3
)",
                     k, n);
}

std::string convolution(int inputs, int outputs) {
  return fmt::format(R"(
symbol h in [3, inf]
symbol w in [3, inf]
%0 = input "x" f32[1, {0}, h, w]
%1 = constant f32[{1}, {0}, 3, 3] {{...}}
%2 = compute f32[1, {1}, h - 2, w - 2] sum[3, 3, {0}] %0[0, r2, i2 + r0, i3 + r1] * %1[i1, r2, r0, r1]
output "y" = %2
)",
                     inputs, outputs);
}

std::vector<Example> examples_for_every_device() {
  return {
      {GroupKind::map,
       R"(
%0 = input "x" f32[m, n]
%1 = compute f32[n, m] %0[i1, i0]
output "y" = %1
)",
       {{"m", 37}, {"n", 45}}},
      {GroupKind::stencil,
       R"(
%0 = input "x" f32[m, 5]
%1 = compute f32[5] sum[m] %0[r0, i0]
%2 = compute f32[5] %1[i0] * 0.5
output "y" = %2
)",
       {{"m", 1301}}},
      {GroupKind::stencil,
       R"(
%0 = input "x" f32[3, n]
%1 = compute f32[n] max[3] %0[r0, i0]
output "y" = %1
)",
       {{"n", 77}}},
      {GroupKind::reduction,
       R"(
%0 = input "x" f32[3, n]
%1 = compute f32[3] max[n] %0[i0, r0] - 2.0
output "y" = %1
)",
       {{"n", 4501}}},
      {GroupKind::rows,
       R"(
%0 = input "x" f32[m, n]
%1 = compute f32[m, n] exp(%0[i0, i1])
%2 = compute f32[m] sum[n] %1[i0, r0]
%3 = compute f32[m, n] %1[i0, i1] / %2[i0]
output "y" = %3
)",
       {{"m", 5}, {"n", 67}}},
      {GroupKind::contraction, product(2048, 35), {{"m", 3}}},
      {GroupKind::contraction, product(16384, 3), {{"m", 2}}},
      {GroupKind::contraction, product(50, 19), {{"m", 11}}},
      {GroupKind::contraction,
       R"(
%0 = input "a" f32[m, 64]
%1 = constant f16[64, 35] {...}
%2 = compute f32[64, 35] f32(%1[i0, i1])
%3 = compute f32[m, 35] sum[64] %0[i0, r0] * %2[r0, i1]
output "y" = %3
)",
       {{"m", 11}}},
      {GroupKind::batched_contraction,
       R"(
%0 = input "a" f32[b, m, 7]
%1 = input "b" f32[b, 7, n]
%2 = compute f32[b, m, n] sum[7] %0[i0, i1, r0] * %1[i0, r0, i2]
output "y" = %2
)",
       {{"b", 2}, {"m", 9}, {"n", 21}}},
      {GroupKind::chain, attention("%5[i0, i1, i2] - %6[i0, i1]"), {{"b", 2}, {"m", 7}, {"n", 21}}},
      {GroupKind::attention,
       attention("%5[i0, i1, i2] / %6[i0, i1]"),
       {{"b", 2}, {"m", 7}, {"n", 301}}},
      {GroupKind::strips,
       R"(
%0 = input "x" f32[1, h, w, 16]
%1 = compute f32[1, 16, h, w] max(%0[0, i2, i3, i1], 0.0)
%2 = constant f32[12, 16] {...}
%3 = compute f32[1, 12, h, w] sum[16] %1[0, r0, i2, i3] * %2[i1, r0]
output "y" = %3
)",
       {{"h", 5}, {"w", 7}}},
      {GroupKind::generic,
       R"(
symbol n in [0, 1]
%0 = input "x" f32[n, k]
%1 = compute f32[n] sum[k] %0[i0, r0]
output "y" = %1
)",
       {{"n", 1}, {"k", 9}}},
  };
}

/// Plans a function with the n-th candidate of each of its groups, or the last of those with fewer.
template <class Configuration>
class Planner {
 public:
  using FamilyOf = const schedule::Family<Configuration>& (*)(const Function&);

  Planner(Function function, target::Target target, FamilyOf family_of)
      : target_(std::move(target)), family_of_(family_of), run_(std::move(function)) {
    inputs_ = static_cast<int>(run_.inputs().size());
    graph::select_algorithms(run_, target_, true);
    graph::assign_layouts(run_);
    graph::eliminate_contiguous(run_);
    graph::lower_reshape(run_);
    prepare_ = graph::hoist_constants(run_);
    graph::fuse(prepare_);
    graph::fuse(run_);
    for (const graph::Group& group : graph::extract_groups(run_)) {
      kinds.insert(tensor::kind_of(group.function));
      count = std::max(count, family_of(group.function).candidates(group.function, target_).size());
    }
  }

  compiler::PlannedProgram plan(size_t n) {
    const auto as_usual = [&](Function group) {
      return compiler::recipe_for(std::move(group), target_);
    };
    std::mutex mutex;
    const auto by_candidate = [&](const Function& group) {
      const std::lock_guard lock(mutex);
      if (tensor::kind_of(group) == GroupKind::none) return as_usual(group);
      const auto& family = family_of_(group);
      const std::vector<Configuration> candidates = family.candidates(group, target_);
      EXPECT_TRUE(candidates.back().condition.is_always());
      applied.push_back(candidates[std::min(n, candidates.size() - 1)]);
      return lower::recipe_of(family.apply(group, applied.back(), target_));
    };
    const bufferize::Options memory{target_.is_gpu() ? MemorySpace::device : MemorySpace::host};
    plan::Resources resources;
    module::Program program{.target = target_};
    program.prepare = plan::build_plan(prepare_, 0, as_usual, resources, memory);
    program.run = plan::build_plan(run_, inputs_, by_candidate, resources, memory);
    program.weights = resources.weights();
    return {std::move(program), std::move(resources.kernels())};
  }

  size_t count = 0;  ///< The most candidates of any group.
  std::set<GroupKind> kinds;
  std::vector<Configuration> applied;

 private:
  target::Target target_;
  FamilyOf family_of_;
  Function run_;
  Function prepare_;
  int inputs_ = 0;
};

TEST(EveryCandidate, AgreesWithTheEvaluatorOnACpu) {
  std::vector<Example> examples = examples_for_every_device();
  examples.push_back({GroupKind::winograd, convolution(33, 40), {{"h", 5}, {"w", 7}}});
  examples.push_back({GroupKind::winograd_input, convolution(97, 173), {{"h", 4}, {"w", 5}}});
  // Some hosts widen float16 in registers, but none does so with bfloat16.
  examples.push_back({GroupKind::contraction,
                      R"(
%0 = input "a" f32[m, 64]
%1 = constant bf16[64, 35] {...}
%2 = compute f32[64, 35] f32(%1[i0, i1])
%3 = compute f32[m, 35] sum[64] %0[i0, r0] * %2[r0, i1]
output "y" = %3
)",
                      {{"m", 11}}});
  std::set<GroupKind> kinds;
  std::vector<schedule::cpu::Configuration> applied;
  for (const Example& example : examples) {
    const Function function = tensor::parse_function(example.text);
    Planner planner(function, target::host_target(), schedule::cpu::family_of);
    EXPECT_TRUE(planner.kinds.contains(example.kind)) << example.text;
    Random random(1);
    const std::vector<Array> inputs = random_inputs(function, example.sizes, random);
    for (size_t n = 0; n < planner.count; ++n) {
      auto [program, kernels, groups] = planner.plan(n);
      compiler::add_code(program, std::move(kernels));
      EXPECT_EQ(difference_from_evaluator(program, function, inputs), "")
          << "candidate " << n << example.text;
    }
    kinds.merge(planner.kinds);
    applied.insert(applied.end(), planner.applied.begin(), planner.applied.end());
  }
  EXPECT_EQ(kinds.size(), static_cast<size_t>(tensor::last_group_kind));
  EXPECT_TRUE(std::ranges::any_of(applied, &schedule::cpu::Configuration::decodes_panels));
  EXPECT_TRUE(std::ranges::any_of(applied, [](const auto& own) { return own.split_k > 1; }));
}

TEST(EveryCandidate, AgreesWithTheEvaluatorOnAGpu) {
  std::set<Method> methods;
  const auto check = [&](const Example& example, const target::Target& target) {
    Function function = tensor::parse_function(example.text);
    if (target.matrices) graph::round_to_float16(function);
    Planner planner(function, target, schedule::gpu::family_of);
    EXPECT_TRUE(planner.kinds.contains(example.kind)) << example.text;
    Random random(1);
    const std::vector<std::vector<Array>> inputs{random_inputs(function, example.sizes, random)};
    for (size_t n = 0; n < planner.count; ++n) {
      EXPECT_EQ(
          difference_on_gpu(
              planner.plan(n), function, inputs,
              {.lanes = {32}, .on_vulkan = false, .tolerance = target.matrices ? 2e-3 : 2e-4}),
          "")
          << "candidate " << n << example.text;
    }
    for (const auto& configuration : planner.applied) methods.insert(configuration.method);
  };
  for (const Example& example : examples_for_every_device()) {
    check(example, target::parse_target("spirv"));
  }
  check({GroupKind::contraction, product(50, 19), {{"m", 11}}},
        target::parse_target("spirv-matrix-16x16x16-32"));
  check({GroupKind::attention,
         attention("%5[i0, i1, i2] / %6[i0, i1]", 16, 32),
         {{"b", 2}, {"m", 7}, {"n", 70}}},
        portable_form(target::parse_target("sm_80")));
  EXPECT_EQ(methods.size(), static_cast<size_t>(Method::cut) + 1);
}

}  // namespace
}  // namespace anyshape::testing
