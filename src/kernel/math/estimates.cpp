#include "kernel/math/estimates.h"

#include <cmath>
#include <numbers>

#include "kernel/math/division.h"
#include "kernel/math/formula.h"

namespace anyshape::kernel {
namespace {

using namespace formula;

// GELU divides erf's argument by √2.
Scalar without_division(const Scalar& x) {
  if (x->op != ScalarOp::div || x->operands[1]->op != ScalarOp::constant) return x;
  const Scalar reciprocal = like(x, 1) / x->operands[1];
  const auto factor = static_cast<float>(tensor::to_double(x->type, reciprocal->bits));
  return std::isnormal(factor) ? x->operands[0] * reciprocal : x;
}

// 1 − erf(x) = 2^(−x P(x)), by a minimax fit up to 4.2, beyond which P goes on rising. Near 0 the
// subtraction would cancel, and erf is linear.
Scalar erf_by_exp(const Scalar& x) {
  std::vector<double> fit{1.627889, 0.91850936, 0.14866564, -0.029590054, 0.0029441611};
  for (double& coefficient : fit) coefficient *= -std::numbers::ln2;
  const Scalar magnitude = unary(ScalarOp::abs, x);
  const Scalar far = like(x, 1) - unary(ScalarOp::exp, magnitude * polynomial(magnitude, fit));
  const Scalar sign = binary(ScalarOp::bit_and, tensor::bitcast(DType::u32, x),
                             tensor::bitcast(DType::u32, like(x, -0.0)));
  const Scalar bits = binary(ScalarOp::bit_or, tensor::bitcast(DType::u32, far), sign);
  return tensor::select(binary(ScalarOp::less, magnitude, 1.0 / 128),
                        x * like(x, 2 * std::numbers::inv_sqrtpi),
                        tensor::bitcast(DType::f32, bits));
}

}  // namespace

Scalar estimate_math(const Scalar& value, const Scalar& is_exact) {
  const Scalar by_exp = tensor::rewrite(value, [](tensor::ScalarNode node) {
    const bool is_erf = node.op == ScalarOp::erf && node.type == DType::f32;
    return is_erf ? erf_by_exp(without_division(node.operands[0])) : tensor::make(std::move(node));
  });
  return correct_division(by_exp, is_exact, Exp::kept);
}

void estimate_math(Kernel& kernel, const Scalar& is_exact) {
  visit(kernel.body, [&](Statement& statement) {
    if (statement.stored) statement.stored = estimate_math(statement.stored, is_exact);
  });
}

}  // namespace anyshape::kernel
