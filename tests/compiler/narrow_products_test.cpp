// Each packed form of narrow weights, on every target.

#include <algorithm>
#include <array>
#include <cstddef>
#include <string_view>
#include <vector>

#include "compiled.h"
#include "graph/select/select.h"
#include "ir_text/parse_function.h"
#include "support/checked.h"
#include "support/emulated.h"
#include "tensor/eval/evaluate.h"

namespace anyshape::testing {
namespace {

struct Case {
  std::string_view text;
  int64_t weights;
  /// What a weight may take when it is packed, with its share of scales and padding.
  double most_bytes;
};

constexpr std::array<Case, 7> cases{{
    {R"(
%0 = input "a" u8[m, 601]
%1 = constant u8[601, 61] {...}
%2 = compute i32[m, 601] i32(%0[i0, i1]) - 200_i32
%3 = compute i32[601, 61] i32(%1[i0, i1]) - 3_i32
%4 = compute i32[m, 61] sum[601] %2[i0, r0] * %3[r0, i1]
output "y" = %4
)",
     int64_t{601} * 61, 1.3},
    {R"(
%0 = input "a" u8[m, 129]
%1 = constant i8[129, 190] {...}
%2 = compute i32[m, 129] i32(%0[i0, i1]) - 50_i32
%3 = compute i32[129, 190] i32(%1[i0, i1])
%4 = compute i32[m, 190] sum[129] %2[i0, r0] * %3[r0, i1]
output "y" = %4
)",
     int64_t{129} * 190, 1.2},
    {R"(
%0 = input "a" u8[m, 131]
%1 = constant i8[131, 61] {...}
%2 = compute i32[m, 131] i32(%0[i0, i1]) - 50_i32
%3 = compute i32[131, 61] i32(%1[i0, i1]) >> 1_i32
%4 = compute i32[m, 61] sum[131] %2[i0, r0] * %3[r0, i1]
output "y" = %4
)",
     int64_t{131} * 61, 1.2},
    {R"(
%0 = input "a" i8[m, 280]
%1 = input "scales" f32[m, 9]
%2 = constant u8[280, 61] {...}
%3 = constant f32[9, 61] {...}
%4 = compute f32[m, 280] f32(%0[i0, i1]) * %1[i0, i1/32]
%5 = compute f32[280, 61] f32((i32(%2[i0, i1]) & 15_i32) - 8_i32) * %3[i0/32, i1]
%6 = compute f32[m, 61] sum[280] %4[i0, r0] * %5[r0, i1]
output "y" = %6
)",
     int64_t{280} * 61, 0.8},
    {R"(
%0 = input "a" f32[m, 279]
%1 = constant u8[279, 61] {...}
%2 = constant f32[9, 61] {...}
%3 = compute f32[279, 61] f32((i32(%1[i0, i1]) & 15_i32) - 8_i32) * %2[i0/32, i1]
%4 = compute f32[m, 61] sum[279] %0[i0, r0] * %3[r0, i1]
output "y" = %4
)",
     int64_t{279} * 61, 0.8},
    {R"(
%0 = input "a" f32[m, 279]
%1 = constant f16[279, 61] {...}
%2 = compute f32[279, 61] f32(%1[i0, i1])
%3 = compute f32[m, 61] sum[279] %0[i0, r0] * %2[r0, i1]
output "y" = %3
)",
     int64_t{279} * 61, 2.2},
    {R"(
%0 = input "x" f32[1, 95, 2, w]
%1 = constant i8[61, 95, 2, 3] {...}
%2 = constant f32[61] {...}
%3 = compute f32[61, 95, 2, 3] f32(%1[i0, i1, i2, i3]) * %2[i0]
%4 = compute f32[1, 61, 1, w] sum[2, 3, 95] %0[0, r2, r0, i3 + r1 - 1 if i3 + r1 >= 1 and i3 + r1 <= w] * %3[i1, r2, r0, r1]
output "y" = %4
)",
     int64_t{61} * 95 * 6, 1.2},
}};

// With quantised weights over their whole range, and float16 ones under 2.
tensor::Function function_of(const Case& example) {
  tensor::Function function = tensor::parse_function(example.text);
  Random random(2);
  for (tensor::Op& op : function.ops) {
    if (op.kind != tensor::OpKind::constant || op.type == DType::f32) continue;
    std::vector<std::byte> bytes(op.data.size);
    const int mask = op.type == DType::f16 ? 0xBF : 0xFF;
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(random.below(256) & mask);
    op.data = Bytes::own(std::move(bytes));
  }
  return function;
}

// One tile of rows, and several.
std::vector<std::vector<Array>> input_sets(const tensor::Function& function) {
  Random random(1);
  return {random_inputs(function, {{"m", 1}, {"w", 1}}, random),
          random_inputs(function, {{"m", 7}, {"w", 7}}, random)};
}

TEST(NarrowProducts, AgreeWithTheEvaluatorOnOtherCpus) {
  // The operators' tests cover this machine's own target. Here it takes the widest tiles.
  std::vector<target::Target> targets{
      std::ranges::max(host_variants(), {},
                       [](const target::Target& target) { return target.machine.vector_bytes; })};
  for (const char* name : {"x86-64-v2", "x86-64-v3", "x86-64-v3-vnni", "x86-64-v4",
                           "x86-64-v4-vnni", "aarch64", "aarch64-dotprod"})
    targets.push_back(target::parse_target(name));
  for (const Case& example : cases) {
    const tensor::Function function = function_of(example);
    for (const target::Target& target : targets) {
      const module::Program program = compile(function, target);
      if (!can_run(target)) continue;
      for (const std::vector<Array>& inputs : input_sets(function)) {
        EXPECT_EQ(difference_from_evaluator(program, function, inputs), "")
            << describe(target) << example.text;
      }
    }
  }
}

TEST(NarrowProducts, TakeAColourImageAsOneWordAPixel) {
  const tensor::Function function = function_of({.text = R"(
%0 = input "x" u8[1, 3, 2, w]
%1 = constant i8[19, 3, 2, 3] {...}
%2 = compute i32[1, 3, 2, w] i32(%0[0, i1, i2, i3]) - 131_i32
%3 = compute i32[19, 3, 2, 3] i32(%1[i0, i1, i2, i3])
%4 = compute i32[1, 19, 1, w] sum[2, 3, 3] %2[0, r2, r0, i3 + r1 - 1 if i3 + r1 >= 1 and i3 + r1 <= w] * %3[i1, r2, r0, r1]
output "y" = %4
)"});
  for (const char* name : {"x86-64-v3-vnni", "x86-64-v4-vnni", "aarch64-dotprod"}) {
    const target::Target target = target::parse_target(name);
    tensor::Function selected = function;
    graph::select_algorithms(selected, target, true);
    EXPECT_NE(tensor::to_string(selected).find("sum[2, 3, 1] tile("), std::string::npos) << name;
    const module::Program program = compile(function, target);
    for (const std::vector<Array>& inputs : input_sets(function)) {
      EXPECT_EQ(
          difference(tensor::evaluate(selected, inputs), tensor::evaluate(function, inputs), 0),
          "");
      if (can_run(target)) {
        EXPECT_EQ(difference_from_evaluator(program, function, inputs), "") << name;
      }
    }
  }
}

// The reference body of the packed function says what the rounded operands give.
TEST(NarrowProducts, AreRoundedToBfloat16ForFastPrecisionOnArm) {
  const target::Target target = target::parse_target("aarch64-bf16");
  for (const std::string_view text : {R"(
%0 = input "a" f32[m, 67]
%1 = constant f32[67, 70] {...}
%2 = compute f32[m, 70] sum[67] %0[i0, r0] * %1[r0, i1]
output "y" = %2
)",
                                      R"(
%0 = input "x" f32[1, 64, w]
%1 = constant f32[64, 64, 3] {...}
%2 = compute f32[1, 64, w] sum[3, 64] %0[0, r1, i2 + r0 - 1 if i2 + r0 >= 1 and i2 + r0 <= w] * %1[i1, r1, r0]
output "y" = %2
)"}) {
    const tensor::Function function = function_of({.text = text});
    tensor::Function selected = function;
    graph::select_algorithms(selected, target, true, true);
    EXPECT_NE(tensor::to_string(selected).find("tile(bfdot;"), std::string::npos);
    const module::Program program =
        compiler::compile_program(function, target, {.precision = module::Precision::fast});
    for (const std::vector<Array>& inputs : input_sets(function)) {
      EXPECT_EQ(
          difference(tensor::evaluate(selected, inputs), tensor::evaluate(function, inputs), 0.03),
          "");
      if (can_run(target)) {
        EXPECT_EQ(difference_from_evaluator(program, selected, inputs), "");
      }
    }
  }
}

TEST(NarrowProducts, AgreeWithTheEvaluatorOnAGpu) {
  for (const Case& example : cases) {
    const tensor::Function function = function_of(example);
    EXPECT_EQ(difference_on_gpu(function, input_sets(function), {.lanes = {32}}), "")
        << example.text;
  }
}

// A K of 1,888 leaves some threads without a run in the last of two iterations.
TEST(NarrowProducts, ShareWordsAlongKBetweenTheThreadsOfAGpu) {
  for (const std::string_view text : {R"(
%0 = input "a" f32[m, 1888]
%1 = constant u8[1888, 19] {...}
%2 = constant u8[59, 19] {...}
%3 = constant f32[59, 19] {...}
%4 = compute f32[1888, 19] f32((i32(%1[i0, i1]) & 15_i32) - (i32(%2[i0/32, i1]) & 15_i32)) * %3[i0/32, i1]
%5 = compute f32[m, 19] sum[1888] %0[i0, r0] * %4[r0, i1]
output "y" = %5
)",
                                      R"(
%0 = input "a" f32[m, 96]
%1 = constant i8[96, 19] {...}
%2 = compute f32[96, 19] f32(i32(%1[i0, i1]) * 3_i32)
%3 = compute f32[m, 19] sum[96] %0[i0, r0] * %2[r0, i1]
output "y" = %3
)"}) {
    const tensor::Function function = function_of({.text = text});
    EXPECT_EQ(difference_on_gpu(function, input_sets(function), {.lanes = {32}}), "") << text;
  }
}

TEST(NarrowProducts, KeepTheirWeightsNarrow) {
  for (const Case& example : cases) {
    tensor::Function function = function_of(example);
    compiler::optimize(function);
    for (const char* name : {"x86-64-v2", "x86-64-v3", "x86-64-v3-vnni", "x86-64-v4",
                             "x86-64-v4-vnni", "aarch64", "aarch64-dotprod", "spirv"}) {
      const module::Program program =
          compiler::plan_program(function, target::parse_target(name)).program;
      int64_t bytes = 0;
      for (const module::Buffer& buffer : program.run.buffers) {
        if (buffer.kind == module::BufferKind::prepared) bytes += buffer.bytes.offset();
      }
      const double each = static_cast<double>(bytes) / static_cast<double>(example.weights);
      EXPECT_GE(each, 0.5) << name << example.text;
      EXPECT_LE(each, example.most_bytes) << name << example.text;
    }
  }
}

}  // namespace
}  // namespace anyshape::testing
