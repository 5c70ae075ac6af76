// Functions of one floating-point element.

#include <limits>
#include <numbers>

#include "onnx/operators/common.h"

namespace anyshape::onnx {
namespace {

Scalar exp(const Scalar& x) { return unary(ScalarOp::exp, x); }
Scalar abs(const Scalar& x) { return unary(ScalarOp::abs, x); }
Scalar sqrt(const Scalar& x) { return unary(ScalarOp::sqrt, x); }
Scalar negate(const Scalar& x) { return unary(ScalarOp::neg, x); }
Scalar is_negative(const Scalar& x) { return less(x, number(x, 0)); }
Scalar clamp_to_unit(const Scalar& x) { return minimum(maximum(x, number(x, 0)), number(x, 1)); }

/// log(1 + x) for finite x. The quotient undoes the rounding of the sum.
Scalar log_one_plus(const Scalar& x) {
  const Scalar one = number(x, 1);
  const Scalar sum = one + x;
  return select(equal(sum, one), x, unary(ScalarOp::log, sum) * (x / (sum - one)));
}

Scalar with_sign_of(const Scalar& x, const Scalar& magnitude) {
  return select(is_negative(x), negate(magnitude), magnitude);
}

Scalar reciprocal(const Scalar& x) { return number(x, 1) / x; }

Scalar sigmoid(const Scalar& x) { return reciprocal(number(x, 1) + exp(negate(x))); }

Scalar softplus(const Scalar& x) {
  return maximum(x, number(x, 0)) + log_one_plus(exp(negate(abs(x))));
}

Scalar softsign(const Scalar& x) { return x / (number(x, 1) + abs(x)); }

Scalar mish(const Scalar& x) { return x * unary(ScalarOp::tanh, softplus(x)); }

Scalar hard_swish(const Scalar& x) {
  return x * clamp_to_unit(x * number(x, 1.0 / 6) + number(x, 0.5));
}

Scalar tan(const Scalar& x) { return unary(ScalarOp::sin, x) / unary(ScalarOp::cos, x); }

Scalar cosh(const Scalar& x) {
  // In halves, since exp(|x|) overflows before the result does.
  const Scalar half = number(x, 0.5);
  const Scalar root = exp(abs(x) * half);
  return half * root * root + half / root / root;
}

Scalar sinh(const Scalar& x) { return unary(ScalarOp::tanh, x) * cosh(x); }

/// log(2x), which the inverse hyperbolic functions equal where x² would swamp 1 or overflow.
Scalar unless_large(const Scalar& x, const Scalar& otherwise) {
  return select(less(number(x, 1e4), x), unary(ScalarOp::log, x) + number(x, std::numbers::ln2),
                otherwise);
}

Scalar asinh(const Scalar& x) {
  const Scalar one = number(x, 1);
  const Scalar a = abs(x);
  return with_sign_of(x, unless_large(a, log_one_plus(a + a * a / (one + sqrt(one + a * a)))));
}

Scalar acosh(const Scalar& x) {
  const Scalar one = number(x, 1);
  return unless_large(x, log_one_plus(x - one + sqrt(x - one) * sqrt(x + one)));
}

Scalar atanh(const Scalar& x) {
  const Scalar one = number(x, 1);
  const Scalar a = abs(x);
  const Scalar ratio = (a + a) / (one - a);
  return with_sign_of(x, select(equal(a, one), ratio, number(x, 0.5) * log_one_plus(ratio)));
}

Scalar atan(const Scalar& x) {
  if (x->type != DType::f32) unsupported("it is supported on float, but not on double");
  constexpr double pi = std::numbers::pi;
  constexpr double root_two = std::numbers::sqrt2;
  const Scalar one = number(x, 1);
  const Scalar a = abs(x);
  // Turning by π/4 or π/2 brings the argument below tan(π/8), where nine terms are enough.
  const Scalar is_middle = less(number(x, root_two - 1), a);
  const Scalar is_high = less(number(x, root_two + 1), a);
  const Scalar t = select(is_high, negate(one) / a, select(is_middle, (a - one) / (a + one), a));
  const Scalar turn =
      select(is_high, number(x, pi / 2), select(is_middle, number(x, pi / 4), number(x, 0)));
  const Scalar square = t * t;
  Scalar series = number(x, 1.0 / 17);
  for (int power = 15; power > 0; power -= 2) series = number(x, 1.0 / power) - square * series;
  return with_sign_of(x, turn + t * series);
}

Scalar asin(const Scalar& x) {
  const Scalar one = number(x, 1);
  return atan(x / sqrt((one - x) * (one + x)));
}

Scalar acos(const Scalar& x) {
  const Scalar one = number(x, 1);
  return number(x, 2) * atan(sqrt((one - x) / (one + x)));
}

void produce(Node& node, const Unary& function) {
  node.produce(map(node, node.float_input(0), function));
}

template <Scalar (*function)(const Scalar&)>
void formula(Node& node) {
  produce(node, function);
}

template <ScalarOp op>
void primitive(Node& node) {
  produce(node, [](const Scalar& x) { return unary(op, x); });
}

void is_inf(Node& node) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const bool negative = node.flag("detect_negative", true);
  const bool positive = node.flag("detect_positive", true);
  produce(node, [&](const Scalar& x) {
    if (negative && positive) return equal(abs(x), number(x, infinity));
    if (!negative && !positive) return tensor::constant(DType::boolean, 0);
    return equal(x, number(x, negative ? -infinity : infinity));
  });
}

void gelu(Node& node) {
  const std::string_view approximation = node.text("approximate", "none");
  if (approximation != "none" && approximation != "tanh") {
    unsupported("the approximation '{}' is not supported", approximation);
  }
  produce(node, [&](const Scalar& x) {
    constexpr double scale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    const Scalar curve =
        approximation == "none"
            ? unary(ScalarOp::erf, x * number(x, std::numbers::sqrt2 / 2))
            : unary(ScalarOp::tanh, x * (number(x, scale) + number(x, 0.044715 * scale) * (x * x)));
    return number(x, 0.5) * x * (number(x, 1) + curve);
  });
}

void leaky_relu(Node& node) {
  const float alpha = node.real("alpha", 0.01F);
  produce(node, [&](const Scalar& x) { return select(is_negative(x), x * number(x, alpha), x); });
}

void thresholded_relu(Node& node) {
  const float alpha = node.real("alpha", 1);
  produce(node,
          [&](const Scalar& x) { return select(less(number(x, alpha), x), x, number(x, 0)); });
}

Scalar exponential_linear(const Scalar& x, float alpha) {
  return select(is_negative(x), number(x, alpha) * (exp(x) - number(x, 1)), x);
}

void elu(Node& node) {
  const float alpha = node.real("alpha", 1);
  produce(node, [&](const Scalar& x) { return exponential_linear(x, alpha); });
}

void selu(Node& node) {
  const float alpha = node.real("alpha", 1.67326319217681884765625F);
  const float gamma = node.real("gamma", 1.05070102214813232421875F);
  produce(node, [&](const Scalar& x) { return number(x, gamma) * exponential_linear(x, alpha); });
}

void celu(Node& node) {
  const float alpha = node.real("alpha", 1);
  produce(node, [&](const Scalar& x) {
    const Scalar curve = number(x, alpha) * (exp(x / number(x, alpha)) - number(x, 1));
    return select(is_negative(x), curve, x);
  });
}

void hard_sigmoid(Node& node) {
  const float alpha = node.real("alpha", 0.2F);
  const float beta = node.real("beta", 0.5F);
  produce(node,
          [&](const Scalar& x) { return clamp_to_unit(x * number(x, alpha) + number(x, beta)); });
}

void swish(Node& node) {
  const float alpha = node.real("alpha", 1);
  produce(node, [&](const Scalar& x) { return x * sigmoid(x * number(x, alpha)); });
}

void shrink(Node& node) {
  const float bias = node.real("bias", 0);
  const float limit = node.real("lambd", 0.5F);
  produce(node, [&](const Scalar& x) {
    return select(less(x, number(x, -limit)), x + number(x, bias),
                  select(less(number(x, limit), x), x - number(x, bias), number(x, 0)));
  });
}

}  // namespace

Operators activation_operators() {
  return {
      {"Acos", formula<acos>},
      {"Acosh", formula<acosh>},
      {"Asin", formula<asin>},
      {"Asinh", formula<asinh>},
      {"Atan", formula<atan>},
      {"Atanh", formula<atanh>},
      {"Ceil", primitive<ScalarOp::ceil>},
      {"Celu", celu},
      {"Cos", primitive<ScalarOp::cos>},
      {"Cosh", formula<cosh>},
      {"Elu", elu},
      {"Erf", primitive<ScalarOp::erf>},
      {"Exp", primitive<ScalarOp::exp>},
      {"Floor", primitive<ScalarOp::floor>},
      {"Gelu", gelu},
      {"HardSigmoid", hard_sigmoid},
      {"HardSwish", formula<hard_swish>},
      {"IsInf", is_inf},
      {"IsNaN", formula<is_nan>},
      {"LeakyRelu", leaky_relu},
      {"Log", primitive<ScalarOp::log>},
      {"Mish", formula<mish>},
      {"Reciprocal", formula<reciprocal>},
      {"Round", primitive<ScalarOp::round>},
      {"Selu", selu},
      {"Shrink", shrink},
      {"Sigmoid", formula<sigmoid>},
      {"Sin", primitive<ScalarOp::sin>},
      {"Sinh", formula<sinh>},
      {"Softplus", formula<softplus>},
      {"Softsign", formula<softsign>},
      {"Sqrt", primitive<ScalarOp::sqrt>},
      {"Swish", swish},
      {"Tan", formula<tan>},
      {"Tanh", primitive<ScalarOp::tanh>},
      {"ThresholdedRelu", thresholded_relu},
  };
}

}  // namespace anyshape::onnx
