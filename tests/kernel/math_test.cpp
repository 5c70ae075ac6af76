#include "kernel/math/math.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <numbers>

#include "ir_text/parse_kernel.h"
#include "kernel/text.h"
#include "support/arrays.h"
#include "support/errors.h"
#include "support/ulps.h"
#include "tensor/eval/evaluate.h"

namespace anyshape::kernel {
namespace {

using tensor::Scalar;
using tensor::ScalarOp;
using testing::evenly;
using testing::is_same;
using testing::magnitudes;
using testing::ulps;
using Floats = std::vector<float>;
using Limits = std::numeric_limits<float>;

constexpr float infinity = Limits::infinity();
constexpr float nan = Limits::quiet_NaN();

/// The parameter says whether the target fuses multiply_add.
class Math : public ::testing::TestWithParam<bool> {
 protected:
  static Floats run(ScalarOp op, const std::vector<Floats>& arguments) {
    const auto count = static_cast<int64_t>(arguments[0].size());
    tensor::Function function;
    std::vector<Scalar> operands;
    std::vector<Array> inputs;
    for (const Floats& argument : arguments) {
      const tensor::Value input = function.add(tensor::input_op("x", DType::f32, {count}));
      operands.push_back(tensor::load(function, input, tensor::output_axes({count})));
      inputs.push_back(testing::floats({count}, argument));
    }
    const Scalar body =
        tensor::rewrite(expand_math(tensor::apply(op, operands)), [&](tensor::ScalarNode node) {
          EXPECT_NE(node.op, op);
          if (node.op != ScalarOp::multiply_add || GetParam()) return tensor::make(std::move(node));
          return node.operands[0] * node.operands[1] + node.operands[2];
        });
    function.outputs = {{"y", function.add(tensor::compute_op({count}, body))}};
    return testing::elements_of(tensor::evaluate(function, inputs)[0]);
  }

  static void expect_within(double limit, ScalarOp op, double (*exact)(double), const Floats& x) {
    const Floats y = run(op, {x});
    double worst = 0;
    float worst_at = 0;
    for (size_t i = 0; i < x.size(); ++i) {
      const double error = ulps(y[i], exact(x[i]));
      if (error <= worst) continue;
      worst = error;
      worst_at = x[i];
    }
    EXPECT_LE(worst, limit) << "ulps at " << worst_at;
  }

  static void expect_exactly(ScalarOp op, const Floats& x, const Floats& expected) {
    const Floats y = run(op, {x});
    for (size_t i = 0; i < x.size(); ++i) {
      EXPECT_TRUE(is_same(y[i], expected.at(i))) << x[i] << " gives " << y[i];
    }
  }
};

INSTANTIATE_TEST_SUITE_P(, Math, ::testing::Bool(),
                         [](const auto& info) { return info.param ? "fused" : "unfused"; });

TEST_P(Math, ExpIsAccurate) {
  expect_within(3, ScalarOp::exp, std::exp, evenly(-86.9F, 88.72F));
  expect_within(3, ScalarOp::exp, std::exp, magnitudes(1e-10F, 2));
}

TEST_P(Math, ExpUnderflowsToZeroAndOverflowsToInfinity) {
  expect_exactly(ScalarOp::exp,
                 {0, -87, -87.3F, -104, -1e30F, -infinity, 88.73F, 1e30F, infinity, nan},
                 {1, 0, 0, 0, 0, 0, infinity, infinity, infinity, nan});
}

TEST_P(Math, TanhIsAccurateNearZeroToo) {
  const double limit = GetParam() ? 3 : 4;
  expect_within(limit, ScalarOp::tanh, std::tanh, evenly(-1, 1));
  expect_within(limit, ScalarOp::tanh, std::tanh, evenly(-11, 11));
  expect_within(limit, ScalarOp::tanh, std::tanh, magnitudes(Limits::min(), Limits::max()));
}

TEST_P(Math, ErfIsAccurateNearZeroToo) {
  // 6 ulps are at most 3.6e-7, and at most 7.2e-7 of the result.
  expect_within(6, ScalarOp::erf, std::erf, evenly(-5, 5));
  expect_within(6, ScalarOp::erf, std::erf, magnitudes(Limits::min(), Limits::max()));
}

TEST_P(Math, TanhAndErfReachOneAndNeverPassIt) {
  for (const ScalarOp op : {ScalarOp::tanh, ScalarOp::erf}) {
    expect_exactly(op, {0, -0.0F, 10, -10, 1e30F, infinity, -infinity, nan},
                   {0, -0.0F, 1, -1, 1, 1, -1, nan});
    for (const float y : run(op, {magnitudes(3, 12)})) ASSERT_LE(std::abs(y), 1);
  }
}

TEST_P(Math, LogIsAccurateForEveryMagnitude) {
  expect_within(1, ScalarOp::log, std::log, magnitudes(Limits::denorm_min(), Limits::max()));
  expect_within(1, ScalarOp::log, std::log, evenly(0.5, 2));
  expect_exactly(ScalarOp::log, {1, 0, -0.0F, -1, infinity, -infinity, nan},
                 {0, -infinity, -infinity, nan, infinity, nan, nan});
}

TEST_P(Math, SinAndCosReduceEveryFiniteArgument) {
  Floats near_zeros;
  for (int quarter = 1; quarter < 5000; ++quarter) {
    near_zeros.push_back(static_cast<float>(quarter * std::numbers::pi / 2));
  }
  near_zeros.push_back(0x1.f37c8ap95F);  // No float is nearer to one.
  for (const Floats& x : {near_zeros, evenly(-7, 7, 5000), magnitudes(1e-40F, Limits::max())}) {
    expect_within(1, ScalarOp::sin, std::sin, x);
    expect_within(1, ScalarOp::cos, std::cos, x);
  }
  expect_exactly(ScalarOp::sin, {0, -0.0F, infinity, nan}, {0, -0.0F, nan, nan});
  expect_exactly(ScalarOp::cos, {0, -0.0F, -infinity, nan}, {1, 1, nan, nan});
}

TEST_P(Math, PowIsAsInC) {
  Floats values{nan};
  for (const float magnitude :
       {0.0F,   1e-45F,     1e-20F,      0.3F, 0.5F,  0.9999999F,    1.0F,    1.0000001F,
        1.5F,   2.0F,       3.0F,        4.0F, 7.0F,  10.0F,         37.7F,   127.0F,
        149.0F, 8388609.0F, 16777215.0F, 5e8F, 1e20F, Limits::max(), infinity}) {
    values.insert(values.end(), {magnitude, -magnitude});
  }
  Floats bases;
  Floats exponents;
  for (const float base : values) {
    bases.insert(bases.end(), values.size(), base);
    exponents.insert(exponents.end(), values.begin(), values.end());
  }
  const Floats results = run(ScalarOp::pow, {bases, exponents});
  for (size_t i = 0; i < results.size(); ++i) {
    const double exact = std::pow(double{bases[i]}, double{exponents[i]});
    const bool is_right = exact == 0 ? is_same(results[i], static_cast<float>(exact))
                                     : ulps(results[i], exact) <= 0.51;
    EXPECT_TRUE(is_right) << bases[i] << " to the " << exponents[i] << " gives " << results[i];
  }
}

TEST(ExpandMath, ExpTakesThirteenOperations) {
  int operations = 0;
  tensor::visit(expand_math(tensor::apply(ScalarOp::exp, {tensor::load(0, DType::f32, {})})),
                [&](const Scalar& node) {
                  if (!node->operands.empty() && node->op != ScalarOp::bitcast) ++operations;
                });
  EXPECT_EQ(operations, 13);
}

TEST(ExpandMath, ReachesEveryStoreOfAKernel) {
  Kernel kernel = parse_kernel(R"(kernel square(x: f32, y: f32; n) {
  for i in n {
    y[i] = pow(x[i], 2.0) + 1.0
  }
})");
  expand_math(kernel);
  EXPECT_EQ(to_string(kernel), R"(kernel square(x: f32, y: f32; n) {
  for i in n {
    y[i] = x[i] * x[i] + 1.0
  }
}
)");
}

}  // namespace
}  // namespace anyshape::kernel
