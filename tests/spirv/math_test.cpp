// tests/kernel/math_test.cpp bounds the errors of the formulas. Here a driver must not spoil them.

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>

#include "elementwise.h"
#include "support/awkward.h"
#include "support/ulps.h"

namespace anyshape::testing {
namespace {

using tensor::ScalarOp;

std::vector<float> run(ScalarOp op, const std::vector<std::vector<float>>& arguments) {
  Elementwise kernel(std::ssize(arguments[0]));
  std::vector<tensor::Scalar> operands;
  for (const std::vector<float>& argument : arguments) {
    std::vector<uint64_t> bits(argument.size());
    std::ranges::transform(argument, bits.begin(), std::bit_cast<uint32_t, float>);
    operands.push_back(kernel.input(DType::f32, bits));
  }
  const std::vector<uint64_t> bits = kernel.run({tensor::apply(op, operands)})[0];
  std::vector<float> results(bits.size());
  std::ranges::transform(bits, results.begin(), std::bit_cast<float, uint32_t>);
  return results;
}

void expect_within(double limit, ScalarOp op, double (*exact)(double), std::vector<float> x) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const std::vector<float> small = magnitudes(1e-30F, 80);
  x.insert(x.end(), small.begin(), small.end());
  x.insert(x.end(), {0, -0.0F, 1e30F, -1e30F, infinity, -infinity, std::nanf("")});
  const std::vector<float> y = run(op, {x});
  for (size_t i = 0; i < x.size(); ++i) {
    ASSERT_LE(ulps(y[i], exact(x[i])), limit) << x[i] << " gives " << y[i];
  }
}

TEST(Math, ExpIsAccurate) { expect_within(3, ScalarOp::exp, std::exp, evenly(-86.9F, 88.72F)); }

TEST(Math, TanhIsAccurate) { expect_within(4, ScalarOp::tanh, std::tanh, evenly(-11, 11)); }

TEST(Math, ErfIsAccurate) { expect_within(6, ScalarOp::erf, std::erf, evenly(-5, 5)); }

TEST(Math, LogIsAccurate) { expect_within(1, ScalarOp::log, std::log, magnitudes(1e-45F, 3e38F)); }

TEST(Math, SinAndCosAreAccurateForEveryMagnitude) {
  expect_within(1, ScalarOp::sin, std::sin, magnitudes(1, 3e38F));
  expect_within(1, ScalarOp::cos, std::cos, magnitudes(1, 3e38F));
}

TEST(Math, PowIsAsInC) {
  std::vector<float> bases;
  std::vector<float> exponents;
  for (const tensor::Scalar& base : awkward_values(DType::f32)) {
    for (const tensor::Scalar& exponent : awkward_values(DType::f32)) {
      bases.push_back(std::bit_cast<float, uint32_t>(base->bits));
      exponents.push_back(std::bit_cast<float, uint32_t>(exponent->bits));
    }
  }
  const std::vector<float> results = run(ScalarOp::pow, {bases, exponents});
  for (size_t i = 0; i < results.size(); ++i) {
    EXPECT_LE(ulps(results[i], std::pow(double{bases[i]}, double{exponents[i]})), 1)
        << bases[i] << " to the " << exponents[i] << " gives " << results[i];
  }
}

}  // namespace
}  // namespace anyshape::testing
