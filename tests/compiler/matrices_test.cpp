// Products on cooperative matrices, in the checking interpreter. With ANYSHAPE_TEST_MATRICES=1, as
// `./dev matrices` sets it, they run in the Vulkan device's own shape instead, and there too.

#include "kernel/matrices.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/os/machine.h"
#include "function_maker.h"
#include "graph/quantize/halves.h"
#include "ir_text/parse_function.h"
#include "module/compute_units.h"
#include "runtime/devices/devices.h"
#include "spirv/compile.h"
#include "support/checked.h"
#include "support/oracle.h"
#include "target/target.h"
#include "tensor/text/text.h"

namespace anyshape::testing {
namespace {

constexpr const char* usual_card = "spirv-matrix-16x16x16-32";

struct Trial {
  Trial(tensor::Function original, const std::string& name,
        void (*round)(tensor::Function&) = graph::round_to_float16)
      : function(std::move(original)) {
    const target::Target named = target::parse_target(name);
    const bool on_device = os::is_switched_on("ANYSHAPE_TEST_MATRICES") && named.is_portable();
    target = on_device ? runtime::best_target_of_device("vulkan") : portable_form(named);
    checks = {.lanes = {target.matrices.value().lanes}, .on_vulkan = on_device};
    compiler::optimize(function);
    round(function);
    planned = compiler::plan_program(function, target);
  }

  // Checks the results at `sizes`, and counts the dispatches there that use matrices.
  int dispatches_at(sym::Values sizes) const {
    sizes.emplace(module::threads_symbol, module::nominal_compute_units);
    Random random(1);
    const std::vector<std::vector<Array>> inputs{random_inputs(function, sizes, random)};
    EXPECT_EQ(difference_on_gpu(planned, function, inputs, checks), "");
    int count = 0;
    for (const module::Dispatch& dispatch : planned.program.run.dispatches) {
      if (sym::evaluate(dispatch.tasks, sizes) == 0) continue;
      EXPECT_LE(sym::evaluate(dispatch.scratch_bytes, sizes), target.machine.workgroup_bytes);
      count += kernel::uses_matrices(planned.kernels[dispatch.kernel]) ? 1 : 0;
    }
    return count;
  }

  // The most statements of a kind that a kernel of the run has at `sizes`.
  int most_statements(kernel::StatementKind kind, sym::Values sizes) const {
    sizes.emplace(module::threads_symbol, module::nominal_compute_units);
    int most = 0;
    for (const module::Dispatch& dispatch : planned.program.run.dispatches) {
      if (sym::evaluate(dispatch.tasks, sizes) == 0) continue;
      int count = 0;
      kernel::visit(planned.kernels[dispatch.kernel].body, [&](const kernel::Statement& statement) {
        count += statement.kind == kind ? 1 : 0;
      });
      most = std::max(most, count);
    }
    return most;
  }

  tensor::Function function;
  target::Target target;
  compiler::PlannedProgram planned;
  GpuChecks checks;
};

constexpr auto every_kind_of_card = {usual_card, "sm_80", "gfx942"};
const std::string threads(module::threads_symbol);

TEST(Matrices, MultiplyInEveryShapeWithTailsOnAllSides) {
  const tensor::Function function = tensor::parse_function(R"(
%0 = input "a" f32[m, 50]
%1 = constant f32[50, 70] {...}
%2 = compute f32[m, 70] sum[50] %0[i0, r0] * %1[r0, i1]
%3 = compute f32[m, 70] max(%2[i0, i1], 0.25)
output "y" = %3
)");
  for (const char* shape : {"16x16x16-32", "16x16x16-64", "16x8x16-32", "8x8x8-8", "32x32x32-4"}) {
    const Trial trial(function, std::string("spirv-matrix-") + shape);
    EXPECT_EQ(trial.dispatches_at({{"m", 67}}), 1) << shape;
    EXPECT_EQ(trial.dispatches_at({{"m", 1}}), 1) << shape;
  }
}

TEST(Matrices, TakeEveryTileByTheSizeOfTheDevice) {
  for (const char* card : every_kind_of_card) {
    const Trial trial(tensor::parse_function(R"(
%0 = input "a" f32[m, 320]
%1 = constant f32[320, 200] {...}
%2 = compute f32[m, 200] sum[320] %0[i0, r0] * %1[r0, i1]
output "y" = %2
)"),
                      card);
    for (const int units : {1, 8, 32, 132}) {
      const sym::Values sizes{{"m", 131}, {threads, units}};
      EXPECT_EQ(trial.dispatches_at(sizes), 1) << card << " " << units;
      const bool is_async = trial.target.has(target::async_copy_feature);
      EXPECT_EQ(trial.most_statements(kernel::StatementKind::copy, sizes), is_async ? 4 : 0);
    }
    EXPECT_EQ(trial.dispatches_at({{"m", 1}}), 0) << card;
  }
}

TEST(Matrices, TakeTransposedOperandsOfAnySize) {
  for (const char* card : every_kind_of_card) {
    const Trial trial(tensor::parse_function(R"(
%0 = input "a" f32[k, m]
%1 = input "b" f32[n, k]
%2 = compute f32[m, n] sum[k] %0[r0, i0] * %1[i1, r0]
output "y" = %2
)"),
                      card);
    for (const int steps : {0, 1, 32, 177}) {
      for (const int units : {1, 128}) {
        EXPECT_EQ(trial.dispatches_at({{"m", 37}, {"n", 69}, {"k", steps}, {threads, units}}), 1);
      }
    }
  }
}

TEST(Matrices, ConvolveWithBorders) {
  for (const char* card : every_kind_of_card) {
    for (const int channels : {3, 16, 32}) {
      const Trial trial(tensor::parse_function(fmt::format(R"(
%0 = input "nhwc" f32[b, h, w, {0}]
%1 = view f32[b, {0}, h, w] %0[i0, i2, i3, i1]
%2 = constant f32[24, {0}, 3, 3] {{...}}
%3 = compute f32[b, 24, h, w] sum[3, 3, {0}] %1[i0, r2, i2 + r0 - 1, i3 + r1 - 1 if i2 + r0 >= 1 and i2 + r0 < h + 1 and i3 + r1 >= 1 and i3 + r1 < w + 1] * %2[i1, r2, r0, r1]
output "y" = %3
)",
                                                           channels)),
                        card);
      for (const int units : {1, 128}) {
        const sym::Values sizes{{"b", 2}, {"h", 5}, {"w", 15}, {threads, units}};
        EXPECT_EQ(trial.dispatches_at(sizes), 1) << card << " " << channels;
      }
    }
  }
}

tensor::Function attention(std::string_view score, int features, int values) {
  return tensor::parse_function(fmt::format(R"(
%0 = input "q" f32[b, n, {1}]
%1 = input "k" f32[b, n, {1}]
%2 = compute f32[b, n, n] sum[{1}] %0[i0, i1, r0] * %1[i0, i2, r0]
%3 = compute f32[b, n, n] {0}
%4 = compute f32[b, n] max[n] %3[i0, i1, r0]
%5 = compute f32[b, n, n] exp(%3[i0, i1, i2] - %4[i0, i1])
%6 = compute f32[b, n] sum[n] %5[i0, i1, r0]
%7 = compute f32[b, n, n] %5[i0, i1, i2] / %6[i0, i1]
%8 = input "v" f32[b, n, {2}]
%9 = compute f32[b, n, {2}] sum[n] %7[i0, i1, r0] * %8[i0, r0, i2]
output "y" = %9
)",
                                            score, features, values));
}

constexpr auto plain_and_causal_scores = {
    "%2[i0, i1, i2]", "select(index(i2) <= index(i1), %2[i0, i1, i2] * 0.3, -inf)"};

TEST(Matrices, AttendInOneDispatchWhereFragmentsAreKnown) {
  for (const char* score : plain_and_causal_scores) {
    for (const auto& [features, values] : {std::pair(32, 32), std::pair(80, 48)}) {
      Trial trial(attention(score, features, values), "sm_80");
      // Weights are rounded before they are normalised.
      trial.checks.tolerance = 2e-3;
      for (const int units : {1, 128}) {
        for (const int tokens : {5, 201}) {
          const sym::Values sizes{{"b", 2}, {"n", tokens}, {threads, units}};
          EXPECT_EQ(trial.dispatches_at(sizes), 1) << score << " " << features << " " << tokens;
        }
      }
    }
  }
}

TEST(Matrices, AttendInOneDispatchWhereTheyAreOpaque) {
  for (const char* card : {usual_card, "gfx942", "gfx1100"}) {
    for (const char* score : plain_and_causal_scores) {
      for (const auto& [features, values] : {std::pair(32, 32), std::pair(64, 48)}) {
        Trial trial(attention(score, features, values), card);
        trial.checks.tolerance = 2e-3;
        EXPECT_EQ(trial.dispatches_at({{"b", 2}, {"n", 5}}), 1) << card << " " << score;
        EXPECT_EQ(trial.dispatches_at({{"b", 1}, {"n", 101}, {threads, 1}}), 1)
            << card << " " << score;
      }
    }
  }
}

TEST(RoundedAttention, StaysFusedWithoutMatrices) {
  for (const char* name : {"spirv", "x86-64-v3"}) {
    tensor::Function function = attention("%2[i0, i1, i2] * 0.3", 32, 32);
    compiler::optimize(function, module::Precision::fp16);
    const compiler::PlannedProgram planned =
        compiler::plan_program(function, target::parse_target(name));
    const sym::Values sizes{{"b", 2}, {"n", 2000}, {threads, 8}};
    for (const module::Buffer& buffer : planned.program.run.buffers) {
      EXPECT_LT(sym::evaluate(buffer.bytes, sizes), 2000 * 2000) << name;
    }
  }
}

TEST(Matrices, MultiplyBytesExactly) {
  const tensor::Function function = tensor::parse_function(R"(
%0 = input "x" u8[m, 200]
%1 = constant i8[200, 72] {...}
%2 = compute i32[m, 200] i32(%0[i0, i1]) - 7_i32
%3 = compute i32[200, 72] i32(%1[i0, i1]) - 3_i32
%4 = compute i32[m, 72] sum[200] %2[i0, r0] * %3[r0, i1]
output "y" = %4
)");
  for (const char* card : {"sm_80", "gfx942", "gfx1100"}) {
    const Trial trial(function, card);
    EXPECT_EQ(trial.dispatches_at({{"m", 5}}), 1) << card;
    EXPECT_EQ(trial.dispatches_at({{"m", 150}, {threads, 1}}), 1) << card;
  }
}

TEST(Matrices, AttendInBfloat16) {
  Trial trial(attention("%2[i0, i1, i2] * 0.3", 32, 32), "sm_80", graph::round_to_bfloat16);
  trial.checks.tolerance = 2e-2;
  EXPECT_EQ(trial.dispatches_at({{"b", 2}, {"n", 150}}), 1);
}

TEST(Matrices, StoreWhatASkipConnectionReadsInBothTypesAtOnce) {
  const tensor::Function function = tensor::parse_function(R"(
%0 = input "x" f16[m, 64]
%1 = compute f32[m, 64] f32(%0[i0, i1])
%2 = constant f32[64, 64] {...}
%3 = compute f32[m, 64] sum[64] %1[i0, r0] * %2[r0, i1]
%4 = compute f32[m, 64] max(%3[i0, i1], 0.0)
%5 = compute f32[m, 64] sum[64] %4[i0, r0] * %2[r0, i1]
%6 = compute f32[m, 64] %5[i0, i1] + %4[i0, i1]
%7 = compute f32[m] max[64] %6[i0, r0]
%8 = compute f32[m, 64] %6[i0, i1] - %7[i0]
%9 = compute f32[m, 64] sum[64] %8[i0, r0] * %2[r0, i1]
%10 = compute f32[m, 64] %9[i0, i1] + %8[i0, i1]
output "y" = %10
)");
  for (const char* card : every_kind_of_card) {
    Trial trial(function, card);
    trial.checks.tolerance = 4e-3;
    EXPECT_EQ(trial.dispatches_at({{"m", 70}}), 3) << card;
    EXPECT_EQ(trial.dispatches_at({{"m", 1}}), 0) << card;
    EXPECT_EQ(
        std::ranges::count(trial.planned.program.run.dispatches, "map", &module::Dispatch::family),
        0)
        << card;
  }
}

TEST(SmallProducts, GiveMostComputeUnitsAWorkgroup) {
  for (const auto precision : {module::Precision::fp32, module::Precision::fp16}) {
    for (const auto& [k, n] : {std::pair(384, 384), {384, 1152}, {384, 1536}, {1536, 384}}) {
      tensor::Function function = tensor::parse_function(fmt::format(R"(
%0 = input "x" f32[m, {0}]
%1 = constant f32[{0}, {1}] {{...}}
%2 = compute f32[m, {1}] sum[{0}] %0[i0, r0] * %1[r0, i1]
output "y" = %2
)",
                                                                     k, n));
      compiler::optimize(function, precision);
      const compiler::PlannedProgram planned =
          compiler::plan_program(function, portable_form(target::parse_target("sm_90")));
      int64_t workgroups = 0;
      for (const module::Dispatch& dispatch : planned.program.run.dispatches) {
        if (dispatch.family != "contraction") continue;
        workgroups += sym::evaluate(dispatch.tasks, {{"m", 128}, {threads, 132}});
      }
      EXPECT_GE(workgroups, 100) << k << " " << n;
    }
  }
}

TEST(Matrices, AttendWithAndWithoutACausalMask) {
  for (const char* score : plain_and_causal_scores) {
    Trial trial(attention(score, 20, 20), usual_card);
    // A probability may be rounded the other way.
    trial.checks.tolerance = 1e-3;
    EXPECT_EQ(trial.dispatches_at({{"b", 2}, {"n", 101}}), 2) << score;
    EXPECT_EQ(trial.dispatches_at({{"b", 1}, {"n", 1}}), 0) << score;
  }
}

TEST(Matrices, RunRandomFunctions) {
  int with_matrices = 0;
  for (const Theme theme : {Theme::products, Theme::images, Theme::attention}) {
    for (const int seed : seeds(8)) {
      Random random(seed);
      const bool is_bfloat16 = seed % 4 == 3;
      Trial trial(random_function(theme, random), seed % 2 == 0 ? usual_card : "sm_80",
                  is_bfloat16 ? graph::round_to_bfloat16 : graph::round_to_float16);
      trial.checks.tolerance = is_bfloat16 ? 3e-2 : 4e-3;
      const auto inputs = random_input_sets(trial.function, random, 3);
      EXPECT_EQ(difference_on_gpu(trial.planned, trial.function, inputs, trial.checks), "")
          << "seed " << seed << "\n"
          << tensor::to_string(trial.function);
      EXPECT_NO_THROW(spirv::compile_kernels(trial.planned.kernels)) << "seed " << seed;
      with_matrices += std::ranges::any_of(trial.planned.kernels, kernel::uses_matrices) ? 1 : 0;
    }
  }
  EXPECT_GT(with_matrices, 0);
}

}  // namespace
}  // namespace anyshape::testing
