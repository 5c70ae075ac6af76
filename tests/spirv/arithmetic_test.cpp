#include "tensor/arithmetic.h"

#include <gtest/gtest.h>

#include <cmath>
#include "elementwise.h"
#include "support/awkward.h"
#include "tensor/operations.h"
#include "tensor/text/scalar_text.h"

namespace anyshape::testing {
namespace {

using tensor::Scalar;
using tensor::ScalarOp;

class Arithmetic : public ::testing::TestWithParam<DType> {
 protected:
  // A new column that steps through the awkward values, each `repeats` times in a row.
  Scalar awkward_input(size_t repeats) {
    const auto values = awkward_values(type);
    std::vector<uint64_t>& column = inputs.emplace_back();
    for (size_t i = 0; i < length; ++i) column.push_back(values[i / repeats % value_count]->bits);
    return kernel.input(type, column);
  }

  uint64_t expected(const Scalar& node, size_t row) const {
    if (node->op == ScalarOp::constant) return node->bits;
    if (node->op == ScalarOp::load) return inputs[node->source][row];
    std::vector<uint64_t> operands;
    operands.reserve(node->operands.size());
    for (const Scalar& operand : node->operands) operands.push_back(expected(operand, row));
    return tensor::compute_bits(node->op, node->type, node->operands.back()->type, operands);
  }

  void expect_as_defined(const std::vector<Scalar>& results) {
    const auto columns = kernel.run(results);
    for (size_t column = 0; column < results.size(); ++column) {
      const Scalar& result = results[column];
      const auto is_nan = [&](uint64_t bits) {
        return std::isnan(tensor::to_double(result->type, bits));
      };
      for (size_t row = 0; row < length; ++row) {
        const uint64_t wanted = expected(result, row);
        const uint64_t actual = columns[column][row];
        if (actual == wanted || (is_nan(actual) && is_nan(wanted))) continue;
        ADD_FAILURE() << tensor::to_string(result) << " of "
                      << tensor::element_text(type, inputs.front()[row]) << " and "
                      << tensor::element_text(type, inputs.back()[row]) << " gives "
                      << tensor::element_text(result->type, actual) << ", not "
                      << tensor::element_text(result->type, wanted);
        break;
      }
    }
  }

  static constexpr size_t length = value_count * value_count;
  DType type = GetParam();
  Elementwise kernel{length};
  std::vector<std::vector<uint64_t>> inputs;
};

TEST_P(Arithmetic, IsAsDefinedForEveryPairOfAwkwardValues) {
  const Scalar a = awkward_input(value_count);
  const Scalar b = awkward_input(1);
  std::vector<Scalar> results;
  for (const tensor::Operation& operation : tensor::operations()) {
    if (!operation.is_defined_on(type) || !is_exact(operation.op)) continue;
    std::vector<Scalar> operands{a, b};
    operands.resize(operation.operand_count, b);
    if (operation.op == ScalarOp::select) operands = {tensor::cast(DType::boolean, a), a, b};
    // It may round once or twice, which comes to the same with this factor.
    if (operation.op == ScalarOp::multiply_add) operands[1] = tensor::integer_constant(type, -1);
    const Scalar result = tensor::apply(operation.op, operands);
    // A store would hide any stray bits above a short integer.
    results.push_back(size_of(type) < 4 ? tensor::cast(DType::i32, result) : result);
  }
  expect_as_defined(results);
}

TEST_P(Arithmetic, IsAsDefinedWithAConstantOperand) {
  const Scalar a = awkward_input(1);
  std::vector<Scalar> results;
  for (const double number : {0.0, -1.0, std::nan("")}) {
    const Scalar constant = tensor::constant(type, number);
    for (const ScalarOp op : {ScalarOp::min, ScalarOp::max, ScalarOp::mul, ScalarOp::div}) {
      results.push_back(tensor::apply(op, {a, constant}));
      results.push_back(tensor::apply(op, {constant, a}));
    }
  }
  if (!is_float(type)) {
    results.push_back(tensor::apply(ScalarOp::shift_left, {a, tensor::constant(type, 67)}));
  }
  results.push_back(tensor::apply(ScalarOp::sub, {a, a}));
  expect_as_defined(results);
}

TEST_P(Arithmetic, CastsToEveryTypeAsDefined) {
  const Scalar a = awkward_input(1);
  std::vector<Scalar> results;
  for (const DType target : all_types) {
    results.push_back(tensor::cast(target, a));
    if (size_of(target) < 4) results.push_back(tensor::cast(DType::i64, results.back()));
    if (size_of(target) == size_of(type)) results.push_back(tensor::bitcast(target, a));
  }
  expect_as_defined(results);
}

INSTANTIATE_TEST_SUITE_P(, Arithmetic, ::testing::ValuesIn(all_types),
                         [](const auto& info) { return std::string(short_name(info.param)); });

}  // namespace
}  // namespace anyshape::testing
