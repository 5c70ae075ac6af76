// Every row of the table of tile operations, against its reference body.

#include "target/tile_operations.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/failure_of.h"
#include "compiled.h"
#include "graph/select/select.h"
#include "kernel/matrices.h"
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
      if (target.has(operation.feature)) targets.push_back(target);
    }
  }
  return targets;
}

/// y[row, column] = Σ a[row, step, word] · b[step, word, column], on words of random values.
struct WordProduct {
  static constexpr int64_t rows = 5;
  static constexpr int64_t steps = 9;

  WordProduct(const TileOperation& operation, int applications, int64_t columns)
      : operation(operation), words(int64_t{applications} * operation.words), columns(columns) {
    inputs.push_back(fill(operation.a, {rows, steps, words}, a));
    inputs.push_back(fill(operation.b, {steps, words, columns}, b));
  }

  int64_t values_a_word() const { return operation.k / operation.words; }

  // The ends of the range are frequent, since that is where an instruction would saturate.
  Array fill(const target::TileOperand& operand, const std::vector<int64_t>& shape,
             std::vector<int>& values) {
    const auto least = static_cast<int>(operand.least);
    const auto most = static_cast<int>(operand.most);
    const int bits = 8 * size_of(operand.type);
    std::vector<uint32_t> packed(shape[0] * shape[1] * shape[2]);
    for (size_t i = 0; i < packed.size(); ++i) {
      const bool is_first_step = i < packed.size() / shape[0];
      for (int part = 0; part < values_a_word(); ++part) {
        values.push_back(is_first_step ? most
                                       : random.pick({least, most, random.between(least, most)}));
        packed[i] |= (static_cast<uint32_t>(values.back()) & ((1U << bits) - 1)) << (part * bits);
      }
    }
    return {DType::i32, shape, Bytes::copy(packed.data(), packed.size() * sizeof(uint32_t))};
  }

  Function function(bool as_reference) const {
    Function result;
    const auto left = result.add(tensor::input_op("a", DType::i32, {rows, steps, words}));
    const auto right = result.add(tensor::input_op("b", DType::i32, {steps, words, columns}));
    const tensor::Shape at = tensor::output_axes({rows, columns});
    const sym::Expr step = tensor::reduction_axis(0, steps);
    std::vector<Scalar> operands;
    for (int64_t first = 0; first < words; first += operation.words) {
      for (const bool is_b : {false, true}) {
        for (int64_t word = first; word < first + operation.words; ++word) {
          operands.push_back(is_b ? tensor::load(result, right, {step, word, at[1]})
                                  : tensor::load(result, left, {at[0], step, word}));
        }
      }
    }
    tensor::Op sum = tensor::reduce_op({rows, columns}, tensor::Reducer::sum, {steps},
                                       as_reference ? tensor::reference_body(operation, operands)
                                                    : tensor::tile(operation, operands));
    sum.vector_axis = 1;
    result.outputs.push_back({"y", result.add(std::move(sum))});
    return result;
  }

  Array sums_of_products() const {
    const int64_t parts = values_a_word();
    std::vector<int32_t> sums(rows * columns);
    for (int64_t i = 0; i < rows * columns; ++i) {
      for (int64_t word = 0; word < steps * words; ++word) {
        for (int64_t part = 0; part < parts; ++part) {
          sums[i] += a[(i / columns * steps * words + word) * parts + part] *
                     b[(word * columns + i % columns) * parts + part];
        }
      }
    }
    return {DType::i32, {rows, columns}, Bytes::copy(sums.data(), sums.size() * sizeof(int32_t))};
  }

  const TileOperation& operation;
  int64_t words;
  int64_t columns;
  Random random{1};
  std::vector<int> a;
  std::vector<int> b;
  std::vector<Array> inputs;
};

void check_words(const TileOperation& operation, const Target& target) {
  for (const int applications : {1, operation.chain + 1}) {
    const WordProduct product(operation, applications, target.machine.vector_bytes / 4);
    const Function reference = product.function(true);
    if (operation.caveat == target::Caveat::none) {
      EXPECT_EQ(difference(tensor::evaluate(reference, product.inputs),
                           std::array{product.sums_of_products()}, 0),
                "");
    }
    const module::Program program = compiler::compile_program(product.function(false), target);
    // The instruction must have been emitted, and not its reference body.
    const Bytes plain = compiler::compile_program(reference, target).image;
    EXPECT_LT(program.image.size, plain.size);
    if (can_run(target)) {
      EXPECT_EQ(difference_from_evaluator(program, reference, product.inputs), "");
    }
  }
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

void check_floats(const TileOperation& operation, const Target& target) {
  Function function = float_product(operation);
  Function reference = function;
  const std::vector<Scalar> widened = reference.ops[6].body->operands;
  reference.ops[6].body = tensor::reference_body(
      operation, std::array{tensor::load(reference, 2, widened[0]->indices),
                            tensor::load(reference, 3, widened[1]->indices)});
  reference.ops[6].operands = {2, 3};
  Random random(1);
  const std::vector<std::vector<Array>> inputs{random_inputs(function, {}, random)};
  if (operation.packing == Packing::fragments) {
    compiler::optimize(function);
    const compiler::PlannedProgram planned = compiler::plan_program(function, target);
    EXPECT_TRUE(std::ranges::any_of(planned.kernels, kernel::uses_matrices));
    const GpuChecks checks{.lanes = {target.machine.subgroup_size}, .on_vulkan = false};
    EXPECT_EQ(difference_on_gpu(planned, reference, inputs, checks), "");
  } else if (can_run(target)) {
    EXPECT_EQ(difference_from_evaluator(compile(function, target), reference, inputs[0]), "");
  }
}

class TileOperations : public ::testing::TestWithParam<size_t> {};

TEST_P(TileOperations, ComputeTheirReferenceBodies) {
  const TileOperation& operation = target::tile_operations()[GetParam()];
  const std::vector<Target> targets = operation.packing == Packing::fragments
                                          ? std::vector{target::matrix_target({16, 16, 16, 32})}
                                          : cpu_targets_with(operation);
  ASSERT_FALSE(targets.empty());
  for (const Target& target : targets) {
    SCOPED_TRACE(target.name);
    (operation.packing == Packing::words ? check_words : check_floats)(operation, target);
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
