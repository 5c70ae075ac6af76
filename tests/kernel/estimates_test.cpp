#include "kernel/math/estimates.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "support/ulps.h"
#include "tensor/arithmetic.h"

namespace anyshape::kernel {
namespace {

using tensor::Scalar;
using tensor::ScalarOp;

double estimated_erf(float x) {
  const Scalar input = tensor::load(0, DType::f32, {0});
  const Scalar formula =
      estimate_math(tensor::apply(ScalarOp::erf, {input}), tensor::constant(DType::boolean, 1));
  const Scalar result = tensor::rewrite(formula, [&](tensor::ScalarNode node) {
    EXPECT_NE(node.op, ScalarOp::erf);
    return node.op == ScalarOp::load ? tensor::constant(DType::f32, x)
                                     : tensor::make(std::move(node));
  });
  EXPECT_EQ(result->op, ScalarOp::constant);
  return tensor::to_double(DType::f32, result->bits);
}

TEST(Estimates, OfErfAreFarFinerThanFloat16) {
  for (const auto& arguments : {testing::evenly(-6, 6, 1201), testing::evenly(-0.02, 0.02, 401),
                                testing::magnitudes(1e-30F, 1e38F, 200)}) {
    for (const float x : arguments) {
      const double exact = std::erf(double{x});
      EXPECT_NEAR(estimated_erf(x), exact, std::min(3e-5 * std::abs(exact), 1e-6)) << x;
    }
  }
}

TEST(Estimates, OfErfKeepItsSpecialValues) {
  using Limits = std::numeric_limits<float>;
  EXPECT_EQ(estimated_erf(Limits::infinity()), 1);
  EXPECT_EQ(estimated_erf(-Limits::infinity()), -1);
  EXPECT_TRUE(std::isnan(estimated_erf(Limits::quiet_NaN())));
  EXPECT_TRUE(std::signbit(estimated_erf(-0.0F)));
}

}  // namespace
}  // namespace anyshape::kernel
