#include "ordered/ordered.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "compiler/compiled.h"
#include "ir_text/parse_function.h"
#include "lower/lower.h"
#include "support/arrays.h"
#include "support/checked.h"

namespace anyshape::ordered {
namespace {

using testing::Random;
using Sizes = std::vector<sym::Values>;

/// The input "positions" gets values below the size "room".
std::vector<Array> inputs_at(const tensor::Function& function, const sym::Values& sizes) {
  Random random(sizes.at("n"));
  std::vector<Array> inputs = testing::random_inputs(function, sizes, random);
  for (const tensor::Value input : function.inputs()) {
    if (function[input].name != "positions") continue;
    std::vector<int64_t> positions = testing::elements_of<int64_t>(inputs[input]);
    for (int64_t& position : positions) position = random.below(sizes.at("room"));
    inputs[input] = testing::integers(inputs[input].shape, positions);
  }
  return inputs;
}

/// Compiles once for this processor and once for a GPU, which the interpreter plays.
void expect_exact(const std::string& text, const Sizes& cpu_sizes, const Sizes& gpu_sizes) {
  SCOPED_TRACE(text);
  const tensor::Function function = tensor::parse_function(text);
  const module::Program program = testing::compile(function, target::host_target());
  for (const sym::Values& sizes : cpu_sizes) {
    EXPECT_EQ(testing::difference_from_evaluator(program, function, inputs_at(function, sizes), 0),
              "")
        << ::testing::PrintToString(sizes);
  }
  std::vector<std::vector<Array>> input_sets;
  for (const sym::Values& sizes : gpu_sizes) input_sets.push_back(inputs_at(function, sizes));
  const testing::GpuChecks checks{.lanes = {32}, .on_vulkan = false, .tolerance = 0};
  EXPECT_EQ(testing::difference_on_gpu(function, input_sets, checks), "");
}

/// Each is a number of rows, their length, and the size `third`.
Sizes sizes_of(std::initializer_list<std::array<int64_t, 3>> list, const char* third = "unused") {
  Sizes sizes;
  for (const auto& [rows, n, other] : list)
    sizes.push_back({{"r", rows}, {"n", n}, {third, other}});
  return sizes;
}

TEST(Scan, ServesRowsOfAnyLength) {
  const char* text = R"(
    %0 = input "x" f32[r, n]
    %1 = scan f32[r, n] axis 1 sum %0
    output "y" = %1)";
  expect_exact(text, sizes_of({{0, 3}, {2, 0}, {1, 1}, {3000, 3}, {2, 16384}, {2, 33000}}),
               sizes_of({{0, 3}, {2, 0}, {1, 1}, {131, 3}, {7, 257}, {1, 1024}, {2, 2049}}));
}

TEST(Scan, ServesInterleavedRowsOfAView) {
  const char* text = R"(
    %0 = input "x" i32[2, n, r]
    %1 = view i32[2, n, r] %0[i0, n - 1 - i1, i2]
    %2 = scan i32[2, n, r] axis 1 sum %1
    output "y" = %2)";
  expect_exact(text, sizes_of({{1, 1}, {33, 5}, {3, 16385}}),
               sizes_of({{1, 1}, {33, 5}, {19, 140}, {3, 700}}));
}

TEST(Scan, TakesEveryReducer) {
  for (const char* form :
       {"u8[r, n] axis 1 product", "f64[r, n] axis 1 min", "bool[r, n] axis 0 max"}) {
    const std::string_view type(form, std::string_view(form).find(']') + 1);
    expect_exact(fmt::format("%0 = input \"x\" {}\n%1 = scan {} %0\noutput \"y\" = %1", type, form),
                 sizes_of({{5, 9}, {1, 17000}}), sizes_of({{5, 9}, {1, 1100}}));
  }
}

TEST(Sort, IsStableForRowsOfAnyLength) {
  const char* text = R"(
    %0 = input "x" f32[r, n]
    %1 = sort i64[r, n] axis 1 %0
    output "y" = %1)";
  expect_exact(text, sizes_of({{0, 3}, {2, 0}, {1, 1}, {900, 16}, {3, 17}, {2, 257}, {1, 9001}}),
               sizes_of({{0, 3}, {2, 0}, {1, 1}, {300, 3}, {3, 257}, {1, 1025}, {1, 3100}}));
}

TEST(Sort, KeepsTheFirstOfWideKeysInInterleavedRows) {
  const char* text = R"(
    %0 = input "x" i64[n, r]
    %1 = input "count" f32[k]
    %2 = sort i64[min(k, n), r] axis 0 descending %0
    output "y" = %2)";
  expect_exact(
      text,
      sizes_of({{2, 9, 0}, {2, 40, 3}, {1, 65540, 128}, {1, 33000, 4096}, {2, 700, 129}}, "k"),
      sizes_of({{2, 9, 0}, {5, 40, 3}, {2, 1100, 1}, {1, 1600, 600}}, "k"));
}

TEST(Scatter, AppliesTheUpdatesOfOneElementInOrder) {
  for (const char* reducer : {"", "sum"}) {
    const std::string text = fmt::format(R"(
      %0 = input "x" i32[r, room]
      %1 = input "positions" i64[r, n]
      %2 = input "updates" i32[r, n]
      %3 = scatter i32[r, room] axis 1 {} %0, %1, %2
      output "y" = %3)",
                                         reducer);
    expect_exact(text, sizes_of({{2, 0, 3}, {1, 1, 1}, {700, 9, 4}, {1, 5000, 70}}, "room"),
                 sizes_of({{2, 0, 3}, {130, 9, 4}, {2, 1025, 300}, {1, 4200, 2}}, "room"));
  }
}

TEST(Scatter, ServesInterleavedRowsThatSharePositions) {
  const char* text = R"(
    %0 = input "x" f32[room, r]
    %1 = input "positions" i64[n]
    %2 = input "updates" f32[n, r]
    %3 = view i64[n, r] %1[i0]
    %4 = scatter f32[room, r] axis 0 max %0, %3, %2
    output "y" = %4)";
  expect_exact(text, sizes_of({{1, 1, 1}, {17, 9, 4}, {300, 20, 7}}, "room"),
               sizes_of({{1, 1, 1}, {130, 9, 4}, {3, 1100, 500}}, "room"));
}

/// Of the launches that run at `sizes` on a GPU.
struct Load {
  int64_t launches = 0;
  int64_t workgroups = 0;
  int64_t most_iterations = 0;
};

Load load_of(const std::string& group, const sym::Values& sizes) {
  Load load;
  const auto recipe = recipe_for(tensor::parse_function(group), target::parse_target("spirv"));
  for (const lower::Launch& launch : recipe->launches) {
    if (sym::evaluate(launch.condition, sizes) < 0) continue;
    const lower::Lowered lowered = lower::finish(launch.kernel, launch.parameters);
    EXPECT_LE(sym::evaluate(lowered.scratch_bytes, sizes), target::most_workgroup_bytes);
    load = {load.launches + 1, load.workgroups + sym::evaluate(lowered.tasks, sizes),
            std::max(load.most_iterations, sym::evaluate(lowered.iterations, sizes))};
  }
  return load;
}

const std::string keys = "%0 = input \"x\" i64[r, n]\n";
const std::string scan = keys + "%1 = scan i64[r, n] axis 1 sum %0";
const std::string sort = keys + "%1 = sort i64[r, n] axis 1 %0";
const std::string scatter = keys + "%1 = scatter i64[r, n] axis 1 sum %0, %0, %0";

TEST(GpuRecipes, PackShortRowsIntoFewWorkgroups) {
  for (const std::string& group : {scan, sort, scatter}) {
    const Load load = load_of(group, {{"r", 70'000}, {"n", 4}});
    EXPECT_LE(load.launches, 2) << group;
    EXPECT_LT(load.workgroups, 3000) << group;
  }
}

TEST(GpuRecipes, BoundTheIterationsOfAThread) {
  for (const std::string& group : {scan, sort, scatter}) {
    for (const int64_t rows : {1, 1 << 10, 1 << 17}) {
      EXPECT_LT(load_of(group, {{"r", rows}, {"n", (1 << 30) / rows}}).most_iterations, 16384)
          << group;
    }
  }
}

TEST(GpuRecipes, SortLittleForAFewOfALongRow) {
  const sym::Values sizes{{"r", 1}, {"n", 1'000'003}};
  const Load few = load_of(keys + "%1 = sort i64[r, 5] axis 1 %0", sizes);
  EXPECT_LT(5 * few.workgroups, load_of(sort, sizes).workgroups);
}

}  // namespace
}  // namespace anyshape::ordered
