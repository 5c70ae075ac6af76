#include "native/finalize/glsl_scalars.h"

#include <numbers>

#include "kernel/math/formula.h"

namespace anyshape::native::finalizer {
namespace {

using namespace kernel::formula;
using std::numbers::pi;
using tensor::bitcast;
using tensor::cast;
using tensor::select;

struct FloatLayout {
  DType bits;
  int fraction_bits;
  int bias;
};

FloatLayout format_of(const Scalar& x) {
  return x->type == DType::f64 ? FloatLayout{DType::i64, 52, 1023}
                               : FloatLayout{DType::i32, 23, 127};
}

Scalar is_below(const Scalar& a, const Scalar& b) { return binary(ScalarOp::less, a, b); }
Scalar is_negative(const Scalar& x) { return binary(ScalarOp::less, x, 0); }
Scalar magnitude(const Scalar& x) { return unary(ScalarOp::abs, x); }
Scalar negated(const Scalar& x) { return unary(ScalarOp::neg, x); }
Scalar root(const Scalar& x) { return unary(ScalarOp::sqrt, x); }
Scalar natural_log(const Scalar& x) { return unary(ScalarOp::log, x); }

Scalar with_sign_of(const Scalar& model, const Scalar& x) {
  return select(is_negative(bitcast(format_of(model).bits, model)), negated(x), x);
}

// A min or max that ignores a NaN operand, as on GPUs.
Scalar extreme(ScalarOp op, const Scalar& a, const Scalar& b) {
  if (!is_float(a->type)) return binary(op, a, b);
  const Scalar b_wins = op == ScalarOp::min ? is_below(b, a) : is_below(a, b);
  return select(binary(ScalarOp::equal, a, a), select(b_wins, b, a), b);
}

Scalar clamped(const Scalar& x, const Scalar& least, const Scalar& most) {
  return extreme(ScalarOp::min, extreme(ScalarOp::max, x, least), most);
}

// x × 2^exponent (ldexp). It multiplies by three normal powers of 2, which together span the range
// from the least denormal to the greatest number.
Scalar scaled(Scalar x, const Scalar& exponent) {
  const FloatLayout format = format_of(x);
  Scalar rest = cast(format.bits, exponent);
  for (int step = 0; step < 3; ++step) {
    const Scalar part = clamp(rest, 1 - format.bias, format.bias);
    rest = rest - part;
    x = x * bitcast(x->type, binary(ScalarOp::shift_left, part + like(part, format.bias),
                                    format.fraction_bits));
  }
  return x;
}

// These two are exact for powers of 2.
Scalar power_of_two(const Scalar& argument) {
  const Scalar x = clamp(argument, -200, 200);
  const Scalar whole = unary(ScalarOp::round, x);
  return scaled(unary(ScalarOp::exp, (x - whole) * like(x, std::numbers::ln2)),
                cast(DType::i32, whole));
}

Scalar binary_log(const Scalar& x) {
  const Split split = split_exponent(x);
  const Scalar is_low = binary(ScalarOp::less, split.fraction, std::numbers::sqrt2 / 2);
  const Scalar near_one = select(is_low, split.fraction + split.fraction, split.fraction);
  return multiply_add(natural_log(near_one), like(x, std::numbers::log2e),
                      cast(x->type, split.exponent - cast(DType::i32, is_low)));
}

// atan2. The ratio is reduced to within tan(π/8) of 0, where a short Taylor series is enough.
Scalar angle_of(const Scalar& y, const Scalar& x) {
  const Scalar is_steep = is_below(magnitude(x), magnitude(y));
  const Scalar ratio = magnitude(select(is_steep, x, y) / select(is_steep, y, x));
  const Scalar is_far = is_below(like(x, std::numbers::sqrt2 - 1), ratio);
  const Scalar t = select(is_far, (ratio - like(x, 1)) / (ratio + like(x, 1)), ratio);
  Scalar angle = t * polynomial(t * t, {1, -1.0 / 3, 1.0 / 5, -1.0 / 7, 1.0 / 9, -1.0 / 11,
                                        1.0 / 13, -1.0 / 15, 1.0 / 17});
  angle = select(is_far, angle + like(x, pi / 4), angle);
  angle = select(is_steep, like(x, pi / 2) - angle, angle);
  return with_sign_of(y, select(is_negative(x), like(x, pi) - angle, angle));
}

Scalar transcendental(GLSLstd450 name, const Scalar& x, const Scalar& y) {
  const Scalar one = like(x, 1);
  const Scalar half = like(x, 0.5);
  switch (name) {
    case GLSLstd450Sin:
      return unary(ScalarOp::sin, x);
    case GLSLstd450Cos:
      return unary(ScalarOp::cos, x);
    case GLSLstd450Tan:
      return unary(ScalarOp::sin, x) / unary(ScalarOp::cos, x);
    case GLSLstd450Asin:
      return angle_of(x, root((one - x) * (one + x)));
    case GLSLstd450Acos:
      return angle_of(root((one - x) * (one + x)), x);
    case GLSLstd450Atan:
      return angle_of(x, one);
    case GLSLstd450Atan2:
      return angle_of(x, y);
    case GLSLstd450Sinh:
      return (unary(ScalarOp::exp, x) - unary(ScalarOp::exp, negated(x))) * half;
    case GLSLstd450Cosh:
      return (unary(ScalarOp::exp, x) + unary(ScalarOp::exp, negated(x))) * half;
    case GLSLstd450Tanh:
      return unary(ScalarOp::tanh, x);
    case GLSLstd450Asinh:
      return with_sign_of(x, natural_log(magnitude(x) + root(x * x + one)));
    case GLSLstd450Acosh:
      return natural_log(x + root((x - one) * (x + one)));
    case GLSLstd450Atanh:
      return natural_log((one + x) / (one - x)) * half;
    case GLSLstd450Pow:
      return binary(ScalarOp::pow, x, y);
    case GLSLstd450Exp:
      return unary(ScalarOp::exp, x);
    case GLSLstd450Log:
      return natural_log(x);
    case GLSLstd450Exp2:
      return power_of_two(x);
    case GLSLstd450Log2:
      return binary_log(x);
    default:
      return nullptr;
  }
}

}  // namespace

Split split_exponent(const Scalar& x) {
  const FloatLayout format = format_of(x);
  const auto biased_exponent = [&](const Scalar& value) {
    return binary(ScalarOp::shift_right, bitcast(format.bits, magnitude(value)),
                  format.fraction_bits);
  };
  const Scalar is_denormal = binary(ScalarOp::equal, biased_exponent(x), 0);
  const Scalar normal = select(is_denormal, x * like(x, 0x1p64), x);
  const Scalar biased = biased_exponent(normal);
  const Scalar is_special = binary(ScalarOp::bit_or, binary(ScalarOp::equal, biased, 0),
                                   binary(ScalarOp::equal, biased, 2 * format.bias + 1));
  const Scalar shift = biased - like(biased, format.bias - 1);
  const Scalar fraction =
      bitcast(format.bits, normal) - binary(ScalarOp::shift_left, shift, format.fraction_bits);
  const Scalar exponent = select(is_denormal, shift - like(shift, 64), shift);
  return {select(is_special, x, bitcast(x->type, fraction)),
          cast(DType::i32, select(is_special, like(shift, 0), exponent))};
}

Scalar scalar_formula(GLSLstd450 name, const std::vector<Scalar>& operands) {
  const Scalar& x = operands[0];
  const Scalar& last = operands.back();
  switch (name) {
    case GLSLstd450Round:
    case GLSLstd450RoundEven:
      return unary(ScalarOp::round, x);
    case GLSLstd450Trunc:
      return with_sign_of(x, unary(ScalarOp::floor, magnitude(x)));
    case GLSLstd450FAbs:
    case GLSLstd450SAbs:
      return magnitude(x);
    case GLSLstd450FSign:
    case GLSLstd450SSign:
      return select(is_negative(x), like(x, -1), select(is_below(like(x, 0), x), like(x, 1), x));
    case GLSLstd450Floor:
      return unary(ScalarOp::floor, x);
    case GLSLstd450Ceil:
      return unary(ScalarOp::ceil, x);
    case GLSLstd450Fract:
      return x - unary(ScalarOp::floor, x);
    case GLSLstd450Radians:
      return x * like(x, pi / 180);
    case GLSLstd450Degrees:
      return x * like(x, 180 / pi);
    case GLSLstd450Sqrt:
      return root(x);
    case GLSLstd450InverseSqrt:
      return like(x, 1) / root(x);
    case GLSLstd450FMin:
    case GLSLstd450NMin:
    case GLSLstd450UMin:
    case GLSLstd450SMin:
      return extreme(ScalarOp::min, x, last);
    case GLSLstd450FMax:
    case GLSLstd450NMax:
    case GLSLstd450UMax:
    case GLSLstd450SMax:
      return extreme(ScalarOp::max, x, last);
    case GLSLstd450FClamp:
    case GLSLstd450NClamp:
    case GLSLstd450UClamp:
    case GLSLstd450SClamp:
      return clamped(x, operands[1], last);
    case GLSLstd450FMix:
      return x * (like(x, 1) - last) + operands[1] * last;
    case GLSLstd450Step:
      return select(is_below(last, x), like(x, 0), like(x, 1));
    case GLSLstd450SmoothStep: {
      const Scalar t = clamped((last - x) / (operands[1] - x), like(x, 0), like(x, 1));
      return t * t * (like(x, 3) - like(x, 2) * t);
    }
    case GLSLstd450Fma:
      return multiply_add(x, operands[1], last);
    case GLSLstd450Ldexp:
      return scaled(x, last);
    default:
      return transcendental(name, x, last);
  }
}

}  // namespace anyshape::native::finalizer
