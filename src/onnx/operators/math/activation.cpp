// Functions of one floating-point element.

#include "onnx/operators/math/activation.h"

#include <array>
#include <limits>
#include <numbers>
#include <span>

namespace anyshape::onnx {
namespace {

Scalar exp(const Scalar& x) { return unary(ScalarOp::exp, x); }
Scalar abs(const Scalar& x) { return unary(ScalarOp::abs, x); }
Scalar sqrt(const Scalar& x) { return unary(ScalarOp::sqrt, x); }
Scalar negate(const Scalar& x) { return unary(ScalarOp::neg, x); }
Scalar clip(const Scalar& x, float low, float high) {
  return minimum(maximum(x, number(x, low)), number(x, high));
}
Scalar clamp_to_unit(const Scalar& x) { return clip(x, 0, 1); }

Scalar with_sign_of(const Scalar& x, const Scalar& magnitude) {
  return select(is_negative(x), negate(magnitude), magnitude);
}

Scalar reciprocal(const Scalar& x) { return number(x, 1) / x; }

Scalar exp_minus_one(const Scalar& x) {
  const Scalar power = exp(x);
  const Scalar rough = power - number(x, 1);
  // The quotient undoes the rounding of the power.
  const Scalar near_zero =
      select(equal(power, number(x, 1)), x, rough * (x / unary(ScalarOp::log, power)));
  return select(less(abs(x), number(x, 1)), near_zero, rough);
}

Scalar softsign(const Scalar& x) { return x / (number(x, 1) + abs(x)); }

Scalar mish(const Scalar& x) { return x * unary(ScalarOp::tanh, softplus(x)); }

Scalar hard_swish(const Scalar& x) {
  return x * clamp_to_unit(x * number(x, 1.0 / 6) + number(x, 0.5));
}

Scalar tan(const Scalar& x) { return unary(ScalarOp::sin, x) / unary(ScalarOp::cos, x); }

Scalar cosh(const Scalar& x) {
  // Squares exp(|x| / 2), since exp(|x|) overflows before the result does.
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
  return with_sign_of(x, number(x, 0.5) * log_one_plus(ratio));
}

Scalar atan(const Scalar& x) {
  constexpr double pi = std::numbers::pi;
  constexpr double root_two = std::numbers::sqrt2;
  const Scalar one = number(x, 1);
  const Scalar a = abs(x);
  // Range reduction by π/4 or π/2 brings the argument below tan(π/8), where the series is short.
  const Scalar is_middle = less(number(x, root_two - 1), a);
  const Scalar is_high = less(number(x, root_two + 1), a);
  const Scalar t = select(is_high, negate(one) / a, select(is_middle, (a - one) / (a + one), a));
  const Scalar offset =
      select(is_high, number(x, pi / 2), select(is_middle, number(x, pi / 4), number(x, 0)));
  const Scalar square = t * t;
  const int degree = x->type == DType::f32 ? 17 : 41;
  Scalar series = number(x, 1.0 / degree);
  for (int power = degree - 2; power > 0; power -= 2)
    series = number(x, 1.0 / power) - square * series;
  return with_sign_of(x, offset + t * series);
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

Unary gelu_of(Node& node) {
  const std::string_view approximation = node.text("approximate", "none");
  if (approximation != "none" && approximation != "tanh") {
    unsupported("the approximation '{}' is not supported", approximation);
  }
  return approximation == "none" ? exact_gelu : tanh_gelu;
}

void gelu(Node& node) { produce(node, gelu_of(node)); }

void produce_gated(Node& node, const Unary& function) {
  const Tensor gate = node.float_input(0);
  const Tensor value = shaped_input(node, 1, gate.shape, "its second input");
  node.produce(map(node, {gate, value}, [&](const Scalars& x) { return function(x[0]) * x[1]; }));
}

void geglu(Node& node) { produce_gated(node, gelu_of(node)); }

void swiglu(Node& node) {
  produce_gated(node, [alpha = node.real("alpha", 1)](const Scalar& x) { return swish(x, alpha); });
}

template <Scalar (*function)(const Scalar&)>
void after_bias(Node& node) {
  if (!node.has_input(1)) return produce(node, function);
  const Tensor x = node.float_input(0);
  const Tensor bias = node.input_like(1, x);
  require_broadcast_to(node.facts, bias.shape, x.shape);
  node.produce(node.builder.compute(x.shape, [&](const Indices& i) {
    return function(x.at(i) + broadcast_at(bias, x.shape, i));
  }));
}

Scalar leak(const Scalar& x, float alpha) {
  return select(is_negative(x), x * number(x, alpha), x);
}

Scalar threshold(const Scalar& x, float alpha) {
  return select(less(number(x, alpha), x), x, number(x, 0));
}

Scalar affine(const Scalar& x, float alpha, float beta) {
  return x * number(x, alpha) + number(x, beta);
}

Scalar ramp(const Scalar& x, float alpha, float beta) {
  return clamp_to_unit(affine(x, alpha, beta));
}

Scalar scaled_tanh(const Scalar& x, float alpha, float beta) {
  return number(x, alpha) * unary(ScalarOp::tanh, x * number(x, beta));
}

Scalar parametric_softplus(const Scalar& x, float alpha, float beta) {
  return number(x, alpha) * softplus(x * number(x, beta));
}

void leaky_relu(Node& node) { produce_named(node, "LeakyRelu"); }
void thresholded_relu(Node& node) { produce_named(node, "ThresholdedRelu"); }
void elu(Node& node) { produce_named(node, "Elu"); }
void hard_sigmoid(Node& node) { produce_named(node, "HardSigmoid"); }

Scalar exponential_linear(const Scalar& x, float alpha) {
  return select(is_negative(x), number(x, alpha) * (exp(x) - number(x, 1)), x);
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

void produce_swish(Node& node, float alpha) {
  produce(node, [&](const Scalar& x) { return swish(x, alpha); });
}

void plain_swish(Node& node) { produce_swish(node, node.real("alpha", 1)); }

void quick_gelu(Node& node) { produce_swish(node, node.real("alpha", 1.702F)); }

void shrink(Node& node) {
  const float bias = node.real("bias", 0);
  const float limit = node.real("lambd", 0.5F);
  produce(node, [&](const Scalar& x) {
    return select(less(x, number(x, -limit)), x + number(x, bias),
                  select(less(number(x, limit), x), x - number(x, bias), number(x, 0)));
  });
}

}  // namespace

void produce_named(Node& node, std::string_view name) {
  produce(node, activation_of(node, name, "alpha", "beta"));
}

Scalar log_one_plus(const Scalar& x) {
  const Scalar one = number(x, 1);
  const Scalar sum = one + x;
  // The quotient undoes the rounding of the sum.
  const Scalar is_exact = either(equal(sum, one), equal(x, identity(Reducer::min, x->type)));
  return select(is_exact, x, unary(ScalarOp::log, sum) * (x / (sum - one)));
}

Scalar softplus(const Scalar& x) {
  return maximum(x, number(x, 0)) + log_one_plus(exp(negate(abs(x))));
}

Scalar sigmoid(const Scalar& x) { return reciprocal(number(x, 1) + exp(negate(x))); }

Scalar swish(const Scalar& x, float alpha) { return x * sigmoid(x * number(x, alpha)); }

Scalar exact_gelu(const Scalar& x) {
  if (x->type != DType::f32) {
    return number(x, 0.5) * x *
           (number(x, 1) + unary(ScalarOp::erf, x * number(x, std::numbers::sqrt2 / 2)));
  }
  // 1 + erf would cancel for negative x. This is a minimax fit to the logarithm of the normal
  // distribution's tail up to 6, where it is within 9e-8 of the tail, and 8e-5 of it relatively.
  constexpr std::array fit{-3.98908668e-7,  7.11712255e-6, -2.71501049e-5,
                           -0.000351368042, 0.00523642497, -0.036620494,
                           -0.318224728,    -0.797893882,  -0.693147004};
  const Scalar distance = minimum(abs(x), number(x, 10));
  Scalar logarithm = number(x, fit[0]);
  for (const double coefficient : std::span(fit).subspan(1)) {
    logarithm =
        tensor::apply(ScalarOp::multiply_add, {logarithm, distance, number(x, coefficient)});
  }
  return select(is_negative(x), number(x, 0), x) - distance * exp(logarithm);
}

Scalar tanh_gelu(const Scalar& x) {
  // As a sigmoid, since 1 + tanh cancels for negative x.
  constexpr double scale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Scalar slope = number(x, scale) + number(x, 0.044715 * scale) * (x * x);
  return x * sigmoid(x * slope);
}

Unary find_activation(std::string_view name, const ActivationParameter& parameter) {
  if (name == "Relu") return [](const Scalar& x) { return maximum(x, number(x, 0)); };
  if (name == "Tanh") return [](const Scalar& x) { return unary(ScalarOp::tanh, x); };
  if (name == "Sigmoid") return sigmoid;
  if (name == "Softplus") return softplus;
  if (name == "Softsign") return softsign;
  if (name == "HardSwish") return hard_swish;
  const auto with_alpha = [&](Scalar (*function)(const Scalar&, float), float otherwise) {
    return [=, alpha = parameter(0, otherwise)](const Scalar& x) { return function(x, alpha); };
  };
  if (name == "LeakyRelu") return with_alpha(leak, 0.01F);
  if (name == "ThresholdedRelu") return with_alpha(threshold, 1);
  if (name == "Elu") return with_alpha(exponential_linear, 1);
  using Function = Scalar (*)(const Scalar&, float, float);
  const auto with_both = [&](Function function, float usual_alpha, float usual_beta) {
    const float alpha = parameter(0, usual_alpha);
    return
        [=, beta = parameter(1, usual_beta)](const Scalar& x) { return function(x, alpha, beta); };
  };
  if (name == "Affine") return with_both(affine, 1, 0);
  if (name == "ScaledTanh") return with_both(scaled_tanh, 1, 1);
  if (name == "HardSigmoid") return with_both(ramp, 0.2F, 0.5F);
  if (name == "ParametricSoftplus") return with_both(parametric_softplus, 1, 1);
  constexpr float infinity = std::numeric_limits<float>::infinity();
  if (name == "Clip") return with_both(clip, -infinity, infinity);
  unsupported("the activation '{}' is not supported", name);
}

Unary activation_of(Node& node, std::string_view name, std::string_view alpha,
                    std::string_view beta) {
  return find_activation(name, [&](int which, float otherwise) {
    return node.real(which == 0 ? alpha : beta, otherwise);
  });
}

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
      {"Expm1", formula<exp_minus_one>},
      {"Floor", primitive<ScalarOp::floor>},
      {"GeGLU", geglu},
      {"Gelu", gelu},
      {"HardSigmoid", hard_sigmoid},
      {"HardSwish", formula<hard_swish>},
      {"IsInf", is_inf},
      {"IsNaN", formula<is_nan>},
      {"LeakyRelu", leaky_relu},
      {"Log", primitive<ScalarOp::log>},
      {"Log1p", formula<log_one_plus>},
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
      {"SwiGLU", swiglu},
      {"Swish", plain_swish},
      {"Tan", formula<tan>},
      {"Tanh", primitive<ScalarOp::tanh>},
      {"ThresholdedRelu", thresholded_relu},
      {"com.microsoft.BiasGelu", after_bias<exact_gelu>},
      {"com.microsoft.FastGelu", after_bias<tanh_gelu>},
      {"com.microsoft.Gelu", formula<exact_gelu>},
      {"com.microsoft.QuickGelu", quick_gelu},
  };
}

}  // namespace anyshape::onnx
