// Every scalar operation and cast, on the values where processors and languages disagree.

#include <gtest/gtest.h>

#include <cstring>

#include "compiler/pipeline.h"
#include "support/awkward.h"
#include "support/emulated.h"
#include "support/oracle.h"
#include "tensor/operations.h"

namespace anyshape::testing {
namespace {

using tensor::Function;
using tensor::Scalar;
using tensor::ScalarOp;

class Arithmetic : public ::testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    const bool is_emulated = target.name == "aarch64" && can_emulate_aarch64();
    if (!target::runs_on_host(target) && !is_emulated) GTEST_SKIP() << "nothing here runs it";
  }

  // A new input that steps through the awkward values, each `repeats` times in a row.
  Scalar awkward_input(DType type, size_t repeats) {
    const auto values = awkward_values(type);
    const size_t size = size_of(type);
    std::vector<std::byte> bytes(length * size);
    for (size_t i = 0; i < length; ++i) {
      std::memcpy(&bytes[i * size], &values[i / repeats % value_count]->bits, size);
    }
    inputs.push_back({type, {length}, Bytes::own(std::move(bytes))});
    const std::string name = "x" + std::to_string(inputs.size());
    return tensor::load(function, function.add(tensor::input_op(name, type, {n})),
                        {tensor::output_axis(1, n)});
  }

  // An output with a row for each of `rows`, so that they take one kernel between them.
  void add_output(std::vector<Scalar> rows) {
    const sym::Expr count = std::ssize(rows);
    const Scalar body = tensor::choose(tensor::output_axis(0, count), std::move(rows));
    function.outputs.push_back({"y" + std::to_string(function.outputs.size()),
                                function.add(tensor::compute_op({count, n}, body))});
  }

  std::string difference() const {
    return difference_from_evaluator(compiler::compile_program(function, target), function, inputs,
                                     0);
  }

  static constexpr int64_t length = value_count * value_count;
  target::Target target = target::parse_target(GetParam());
  sym::Expr n = length;
  Function function;
  std::vector<Array> inputs;
};

TEST_P(Arithmetic, GivesWhatTheEvaluatorDoesForEveryPairOfAwkwardValues) {
  for (const DType type : all_types) {
    const Scalar a = awkward_input(type, value_count);
    const Scalar b = awkward_input(type, 1);
    std::vector<Scalar> rows;
    for (const tensor::Operation& operation : tensor::operations()) {
      if (!operation.is_defined_on(type) || !is_exact(operation.op)) continue;
      std::vector<Scalar> operands{a, b};
      operands.resize(operation.operand_count, b);
      if (operation.op == ScalarOp::select) operands = {tensor::cast(DType::boolean, a), a, b};
      // It may round once or twice, which comes to the same with this factor.
      if (operation.op == ScalarOp::multiply_add) operands[1] = tensor::integer_constant(type, -1);
      rows.push_back(tensor::cast(type, tensor::apply(operation.op, operands)));
    }
    add_output(std::move(rows));
  }
  EXPECT_EQ(difference(), "");
}

TEST_P(Arithmetic, CastsBetweenAllTypesAsTheEvaluatorDoes) {
  std::vector<Scalar> sources;
  sources.reserve(all_types.size());
  for (const DType type : all_types) sources.push_back(awkward_input(type, 1));
  for (const DType type : all_types) {
    std::vector<Scalar> rows;
    for (const Scalar& source : sources) {
      rows.push_back(tensor::cast(type, source));
      if (size_of(source->type) == size_of(type) && type != DType::boolean) {
        rows.push_back(tensor::bitcast(type, source));
      }
    }
    add_output(std::move(rows));
  }
  EXPECT_EQ(difference(), "");
}

// As a double each is a tie between two floats, which would then go to the wrong one.
TEST_P(Arithmetic, RoundsALargeIntegerToFloatOnce) {
  std::vector<uint64_t> values(length);
  for (size_t i = 0; i < values.size(); ++i) {
    const uint64_t above_a_tie = (uint64_t{0x1000001 + 4 * i} << (30 + i % 9)) + 1;
    values[i] = i % 2 == 0 ? above_a_tie : -above_a_tie;
  }
  for (const DType type : {DType::i64, DType::u64}) {
    const Scalar x = awkward_input(type, 1);
    inputs.back().bytes = Bytes::copy(values.data(), sizeof(uint64_t) * values.size());
    add_output({tensor::bitcast(DType::i32, tensor::cast(DType::f32, x))});
  }
  EXPECT_EQ(difference(), "");
}

INSTANTIATE_TEST_SUITE_P(Targets, Arithmetic,
                         ::testing::Values("x86-64-v2", "x86-64-v3", "x86-64-v4", "aarch64"));

}  // namespace
}  // namespace anyshape::testing
