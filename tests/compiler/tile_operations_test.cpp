// Every row of the table of tile operations, through `tensorize`, against its reference body.

#include "target/tile_operations.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <bit>

#include "base/failure_of.h"
#include "compiled.h"
#include "compiler/backend.h"
#include "graph/select/select.h"
#include "ir_text/parse_function.h"
#include "kernel/matrices.h"
#include "plan/build.h"
#include "support/checked.h"
#include "support/emulated.h"
#include "tensor/eval/evaluate.h"
#include "tensor/tile.h"

namespace anyshape::testing {
namespace {

using target::Packing;
using target::Target;
using target::TileOperation;
using tensor::Function;
using tensor::Scalar;

// The CPU targets that have `operation`, whether or not they run here.
std::vector<Target> cpu_targets_with(const TileOperation& operation) {
  std::vector<Target> targets;
  for (const char* name : {"x86-64-v4", "aarch64"}) {
    Target device = target::parse_target(name);
    for (const TileOperation& row : target::tile_operations()) {
      device.machine.features.emplace(row.feature);
    }
    for (const Target& target : cpu_targets_for(device)) {
      if (is_available(operation, target)) targets.push_back(target);
    }
  }
  return targets;
}

std::vector<Target> gpu_targets_with(const TileOperation& operation) {
  std::vector<Target> targets;
  for (const char* name : {"spirv-matrix-16x16x16-32", "sm_80", "gfx942"}) {
    Target target = portable_form(target::parse_target(name));
    if (is_available(operation, target)) targets.push_back(std::move(target));
  }
  return targets;
}

// Compiles a function that is one sum over [rows, columns] as the micro-kernel of `operation`, in
// tiles of 3 rows by 2 vectors. The code is generated for `emitted`.
module::Program tensorized(const Function& function, const TileOperation& operation,
                           const Target& target, const Target& emitted) {
  const plan::Scheduler scheduler = [&](Function group) {
    schedule::Schedule schedule(std::move(group));
    const tensor::Value sum = schedule.result();
    const schedule::Split rows = schedule.split(schedule.axis(sum, 0), 3, schedule::Tail::every);
    const schedule::Split columns =
        schedule.split(schedule.axis(sum, 1), 2 * target.machine.vector_bytes / 4);
    schedule.tensorize(rows.inner, columns.inner, schedule.reduction_axis(sum, 0), operation,
                       target);
    return lower::recipe_of({"contraction", std::move(schedule)});
  };
  plan::Resources resources;
  module::Program program{.target = emitted};
  program.run = plan::build_plan(function, 2, scheduler, resources);
  compiler::add_code(program, std::move(resources.kernels()));
  return program;
}

/// y[row, column] = Σ a[row, k, word] · b[k, word, column], on words of random values.
struct WordProduct {
  static constexpr int64_t rows = 5;
  static constexpr int64_t depth = 9;

  WordProduct(const TileOperation& operation, int applications, int64_t columns)
      : operation(operation), words(int64_t{applications} * operation.words), columns(columns) {
    inputs.push_back(fill(operation.a, {rows, depth, words}, a));
    inputs.push_back(fill(operation.b, {depth, words, columns}, b));
  }

  int64_t values_a_word() const { return operation.k / operation.words; }

  // The ends of the range are frequent, since that is where an instruction would saturate.
  Array fill(const target::TileOperand& operand, const std::vector<int64_t>& shape,
             std::vector<int>& values) {
    // Sums of these bfloat16 values are exact, however they are rounded.
    const bool is_real = operand.type == DType::bf16;
    const int least = is_real ? -50 : static_cast<int>(operand.least);
    const int most = is_real ? 50 : static_cast<int>(operand.most);
    const int bits = 8 * size_of(operand.type);
    std::vector<uint32_t> packed(shape[0] * shape[1] * shape[2]);
    for (size_t i = 0; i < packed.size(); ++i) {
      const bool is_first = i < packed.size() / shape[0];
      for (int part = 0; part < values_a_word(); ++part) {
        values.push_back(is_first ? most : random.pick({least, most, random.between(least, most)}));
        const uint32_t value =
            is_real ? std::bit_cast<uint32_t>(static_cast<float>(values.back())) >> bits
                    : static_cast<uint32_t>(values.back());
        packed[i] |= (value & ((1U << bits) - 1)) << (part * bits);
      }
    }
    return {DType::i32, shape, Bytes::copy(packed.data(), packed.size() * sizeof(uint32_t))};
  }

  Function function(bool as_reference) const {
    Function result;
    const auto left = result.add(tensor::input_op("a", DType::i32, {rows, depth, words}));
    const auto right = result.add(tensor::input_op("b", DType::i32, {depth, words, columns}));
    const tensor::Shape at = tensor::output_axes({rows, columns});
    const sym::Expr k = tensor::reduction_axis(0, depth);
    std::vector<Scalar> operands;
    for (int64_t first = 0; first < words; first += operation.words) {
      for (const bool is_b : {false, true}) {
        for (int64_t word = first; word < first + operation.words; ++word) {
          operands.push_back(is_b ? tensor::load(result, right, {k, word, at[1]})
                                  : tensor::load(result, left, {at[0], k, word}));
        }
      }
    }
    tensor::Op sum = tensor::reduce_op({rows, columns}, tensor::Reducer::sum, {depth},
                                       as_reference ? tensor::reference_body(operation, operands)
                                                    : tensor::tile(operation, operands));
    sum.vector_axis = 1;
    result.outputs.push_back({"y", result.add(std::move(sum))});
    return result;
  }

  Array sums_of_products() const {
    const int64_t parts = values_a_word();
    std::vector<uint32_t> sums(rows * columns);
    for (int64_t i = 0; i < rows * columns; ++i) {
      for (int64_t word = 0; word < depth * words; ++word) {
        for (int64_t part = 0; part < parts; ++part) {
          sums[i] += a[(i / columns * depth * words + word) * parts + part] *
                     b[(word * columns + i % columns) * parts + part];
        }
      }
    }
    if (operation.accumulator == DType::f32) {
      for (uint32_t& sum : sums)
        sum = std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(sum)));
    }
    return {operation.accumulator,
            {rows, columns},
            Bytes::copy(sums.data(), sums.size() * sizeof(int32_t))};
  }

  const TileOperation& operation;
  int64_t words;
  int64_t columns;
  Random random{1};
  std::vector<int> a;
  std::vector<int> b;
  std::vector<Array> inputs;
};

void check_words(const TileOperation& operation, const Target& target, int applications) {
  const WordProduct product(operation, applications, 2 * target.machine.vector_bytes / 4);
  const Function reference = product.function(true);
  if (operation.caveat == target::Caveat::none) {
    EXPECT_EQ(difference(tensor::evaluate(reference, product.inputs),
                         std::array{product.sums_of_products()}, 0),
              "");
  }
  // Without the feature, the emitter falls back on the reference body, which is longer.
  Target lacking = target;
  lacking.features.erase(std::string(operation.feature));
  const module::Program program = tensorized(product.function(false), operation, target, target);
  const module::Program plain = tensorized(product.function(false), operation, target, lacking);
  EXPECT_LT(program.image.size, plain.image.size);
  if (!can_run(target)) return;
  EXPECT_EQ(difference_from_evaluator(program, reference, product.inputs), "");
  EXPECT_EQ(difference_from_evaluator(plain, reference, product.inputs), "");
}

void check_words(const TileOperation& operation, Target target) {
  check_words(operation, target, 1);
  // More applications than one chain, on vectors that the emitter has to take in pieces.
  target.machine.vector_bytes *= 2;
  check_words(operation, target, operation.chain + 1);
}

void check_elements(const TileOperation& operation, const Target& target) {
  Function function;
  const auto a = function.add(tensor::input_op("a", operation.a.type, {7, 50}));
  const auto b = function.add(tensor::input_op("b", operation.b.type, {50, 70}));
  const tensor::Shape at = tensor::output_axes({7, 70});
  const sym::Expr k = tensor::reduction_axis(0, 50);
  const std::array operands{tensor::load(function, a, {at[0], k}),
                            tensor::load(function, b, {k, at[1]})};
  function.outputs.push_back(
      {"y", function.add(tensor::reduce_op({7, 70}, tensor::Reducer::sum, {50},
                                           tensor::reference_body(operation, operands)))});
  const module::Program program = tensorized(function, operation, target, target);
  if (!can_run(target)) return;
  Random random(1);
  EXPECT_EQ(difference_from_evaluator(program, function, random_inputs(function, {}, random)), "");
}

// A matrix product whose operands are rounded to those of `operation`.
Function float_product(const TileOperation& operation) {
  return tensor::parse_function(fmt::format(R"(
%0 = input "a" f32[67, 50]
%1 = input "b" f32[50, 70]
%2 = compute {0}[67, 50] {0}(%0[i0, i1])
%3 = compute {1}[50, 70] {1}(%1[i0, i1])
%4 = compute f32[67, 50] f32(%2[i0, i1])
%5 = compute f32[50, 70] f32(%3[i0, i1])
%6 = compute f32[67, 70] sum[50] %4[i0, r0] * %5[r0, i1]
output "y" = %6
)",
                                            short_name(operation.a.type),
                                            short_name(operation.b.type)));
}

// Only `tensorize` makes matrices, and the GPU's family stages the operands for it.
void check_fragments(const TileOperation& operation, const Target& target) {
  Function function = float_product(operation);
  Function reference = function;
  const std::vector<Scalar> widened = reference.ops[6].body->operands;
  reference.ops[6].body = tensor::reference_body(
      operation, std::array{tensor::load(reference, 2, widened[0]->indices),
                            tensor::load(reference, 3, widened[1]->indices)});
  reference.ops[6].operands = {2, 3};
  Random random(1);
  const std::vector<std::vector<Array>> inputs{random_inputs(function, {}, random)};
  compiler::optimize(function);
  const compiler::PlannedProgram planned = compiler::plan_program(function, target);
  EXPECT_TRUE(std::ranges::any_of(planned.kernels, kernel::uses_matrices));
  const GpuChecks checks{.lanes = {target.machine.subgroup_size}, .on_vulkan = false};
  EXPECT_EQ(difference_on_gpu(planned, reference, inputs, checks), "");
}

// A GPU's rows on words, by a thread or as fragments, which the GPU's family takes for int8.
void check_bytes_on_gpu(const TileOperation& operation, const Target& target) {
  Function function = tensor::parse_function(R"(
%0 = input "a" i8[67, 50]
%1 = input "b" i8[50, 70]
%2 = compute i32[67, 50] i32(%0[i0, i1])
%3 = compute i32[50, 70] i32(%1[i0, i1])
%4 = compute i32[67, 70] sum[50] %2[i0, r0] * %3[r0, i1]
output "y" = %4
)");
  Random random(1);
  const std::vector<std::vector<Array>> inputs{random_inputs(function, {}, random)};
  const compiler::PlannedProgram planned = compiler::plan_program(function, target);
  const bool has_fragments = operation.packing == Packing::fragments;
  EXPECT_EQ(std::ranges::any_of(planned.kernels, kernel::uses_matrices), has_fragments);
  GpuChecks checks;
  if (has_fragments) checks = {.lanes = {target.machine.subgroup_size}, .on_vulkan = false};
  EXPECT_EQ(difference_on_gpu(planned, function, inputs, checks), "");
}

class TileOperations : public ::testing::TestWithParam<size_t> {};

TEST_P(TileOperations, ComputeTheirReferenceBodies) {
  const TileOperation& operation = target::tile_operations()[GetParam()];
  if (operation.feature == target::dot_product_feature)
    return check_bytes_on_gpu(operation, target::parse_target("spirv"));
  const std::vector<Target> targets = operation.packing == Packing::fragments
                                          ? gpu_targets_with(operation)
                                          : cpu_targets_with(operation);
  ASSERT_FALSE(targets.empty());
  for (const Target& target : targets) {
    SCOPED_TRACE(target.name);
    switch (operation.packing) {
      case Packing::elements:
        check_elements(operation, target);
        break;
      case Packing::words:
        check_words(operation, target);
        break;
      case Packing::fragments:
        takes_words(operation) ? check_bytes_on_gpu(operation, target)
                               : check_fragments(operation, target);
        break;
    }
  }
  if (targets[0].is_cpu() && std::ranges::none_of(targets, can_run)) {
    GTEST_SKIP() << "it compiles, but nothing here runs it";
  }
}

INSTANTIATE_TEST_SUITE_P(Table, TileOperations,
                         ::testing::Range(size_t{0}, target::tile_operations().size()),
                         [](const auto& row) {
                           return std::string(target::tile_operations()[row.param].name);
                         });

// The IR after `select`, which has to read back as it was written.
std::string selected(const char* rows, const char* name) {
  Function function = tensor::parse_function(fmt::format(R"(
%0 = input "a" {}[m, 256]
%1 = input "b" i8[256, 128]
%2 = compute i32[m, 256] i32(%0[i0, i1])
%3 = compute i32[256, 128] i32(%1[i0, i1])
%4 = compute i32[m, 128] sum[256] %2[i0, r0] * %3[r0, i1]
output "y" = %4
)",
                                                         rows));
  graph::select_algorithms(function, target::parse_target(name), true);
  std::string text = tensor::to_string(function);
  EXPECT_EQ(tensor::to_string(tensor::parse_function(text)), text);
  return text;
}

TEST(SelectTileOperation, TakesTheBestThatIsExactForTheOperands) {
  using ::testing::HasSubstr;
  EXPECT_THAT(selected("u8", "x86-64-v4-vnni"), HasSubstr("tile(vpdpbusd;"));
  EXPECT_THAT(selected("u8", "x86-64-v3-vnni"), HasSubstr("tile(vpdpbusd_vex;"));
  EXPECT_THAT(selected("u8", "aarch64-dotprod"), HasSubstr("tile(sdot;"));
  // Weights that are not known could make pmaddubsw saturate.
  EXPECT_THAT(selected("u8", "x86-64-v3"), HasSubstr("tile(pmaddwd_crossed;"));
  EXPECT_THAT(selected("u8", "aarch64"), ::testing::Not(HasSubstr("tile(")));
}

TEST(SelectTileOperation, KeepsASaturatingOneExactForAFewLargeWeights) {
  constexpr size_t depth = 256;
  constexpr size_t columns = 20;
  Function function = tensor::parse_function(R"(
%0 = input "a" u8[3, 256]
%1 = constant i8[256, 20] {...}
%2 = compute i32[3, 256] i32(%0[i0, i1]) - 7_i32
%3 = compute i32[256, 20] i32(%1[i0, i1])
%4 = compute i32[3, 20] sum[256] %2[i0, r0] * %3[r0, i1]
output "y" = %4
)");
  Random random(1);
  std::vector<int8_t> weights(depth * columns);
  for (int8_t& weight : weights) weight = static_cast<int8_t>(random.between(-60, 60));
  // K indices that lie a quarter of K apart are a pair.
  for (const size_t k : {5, 69}) weights[k * columns + 3] = 127;
  for (const size_t k : {130, 194}) weights[k * columns + 19] = -128;
  function.ops[1].data = Bytes::copy(weights.data(), weights.size());
  std::vector<uint8_t> rows(3 * depth);
  for (uint8_t& value : rows) value = static_cast<uint8_t>(random.between(240, 255));
  const std::array inputs{Array{DType::u8, {3, depth}, Bytes::copy(rows.data(), rows.size())}};

  const Target target = target::parse_target("x86-64-v2");
  Function packed = function;
  graph::select_algorithms(packed, target, true);
  EXPECT_THAT(tensor::to_string(packed), ::testing::HasSubstr("tile(pmaddubsw;"));
  EXPECT_EQ(difference(tensor::evaluate(packed, inputs), tensor::evaluate(function, inputs), 0),
            "");
  if (can_run(target)) {
    EXPECT_EQ(difference_from_evaluator(compile(function, target), function, inputs), "");
  }
}

TEST(TileText, NamesAnUnknownOperationOrWrongOperands) {
  const auto failure = [](const char* body) {
    return failure_of([&] {
      tensor::parse_function(fmt::format("%0 = compute i32[4] {}\noutput \"y\" = %0\n", body));
    });
  };
  EXPECT_THAT(failure("tile(mmx; 1_i32, 1_i32)"),
              ::testing::HasSubstr("unknown tile operation 'mmx'"));
  EXPECT_THAT(failure("tile(pmaddwd; 1_i32)"),
              ::testing::HasSubstr("'pmaddwd' does not take these operands"));
}

}  // namespace
}  // namespace anyshape::testing
