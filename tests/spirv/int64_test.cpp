// The test spirv_without_int64 runs this on pairs of words, whose carries and long division the
// awkward values alone would not exercise.

#include <gtest/gtest.h>

#include <random>

#include "elementwise.h"
#include "tensor/arithmetic.h"
#include "tensor/text/scalar_text.h"

namespace anyshape::testing {
namespace {

using tensor::Scalar;
using tensor::ScalarOp;

// Of every length and both signs. Digits of all zeros or ones make a quotient's estimate wrong, and
// put conversions on a tie.
std::vector<uint64_t> hard_integers(size_t count, unsigned seed) {
  std::mt19937_64 random(seed);
  std::vector<uint64_t> values(count);
  for (uint64_t& value : values) {
    for (int digit = 0; digit < 4; ++digit) {
      const std::array<uint64_t, 6> digits{
          0, 1, 0x8000, 0xffff, random() % 65536, random() % 65536};
      value = value << 16U | digits[random() % digits.size()];
    }
    value >>= random() % 2 * (random() % 64);
    if (random() % 4 == 0) value = -value;
  }
  return values;
}

TEST(Int64, IsAsDefinedForOperandsOfEveryLength) {
  constexpr size_t count = 50000;
  const std::array inputs{hard_integers(count, 1), hard_integers(count, 2)};
  const std::function<uint64_t(const Scalar&, size_t)> expected = [&](auto& node, size_t row) {
    if (node->op == ScalarOp::load) return inputs.at(node->source)[row];
    std::vector<uint64_t> operands;
    for (const Scalar& operand : node->operands) operands.push_back(expected(operand, row));
    return tensor::compute_bits(node->op, node->type, node->operands.back()->type, operands);
  };
  for (const DType type : {DType::i64, DType::u64}) {
    Elementwise kernel(count);
    const Scalar a = kernel.input(type, inputs[0]);
    const Scalar b = kernel.input(type, inputs[1]);
    std::vector<Scalar> results;
    for (const ScalarOp op :
         {ScalarOp::add, ScalarOp::sub, ScalarOp::mul, ScalarOp::div, ScalarOp::rem, ScalarOp::min,
          ScalarOp::less_equal, ScalarOp::shift_left, ScalarOp::shift_right}) {
      results.push_back(tensor::apply(op, {a, b}));
    }
    for (const DType real : {DType::f32, DType::f64}) {
      results.push_back(tensor::cast(real, a));
      results.push_back(tensor::cast(type, tensor::cast(real, a) / tensor::cast(real, b)));
    }
    const auto columns = kernel.run(results);
    for (size_t column = 0; column < results.size(); ++column) {
      for (size_t row = 0; row < count; ++row) {
        ASSERT_EQ(columns[column][row], expected(results[column], row))
            << tensor::to_string(results[column]) << " of " << inputs[0][row] << " and "
            << inputs[1][row];
      }
    }
  }
}

}  // namespace
}  // namespace anyshape::testing
