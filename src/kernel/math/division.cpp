// Vulkan lets a quotient be 2.5 ULP off and a root 6.5, and those of doubles need be no more
// accurate than those of floats. It promises nothing for a divisor near either end of the range,
// may flush denormals, and need not fuse Fma, so the usual correction by a fused residual is
// unsound. Here the device only estimates the result for the two significands. The remainder, the
// rounding, the exponent and the special values are all integer arithmetic, which is exact.

#include "kernel/math/division.h"

#include <cmath>

#include "kernel/math/formula.h"
#include "kernel/math/math.h"
#include "tensor/arithmetic.h"

namespace anyshape::kernel {
namespace {

using namespace formula;
using tensor::bitcast;
using tensor::cast;
using tensor::select;

Scalar operator&(const Scalar& a, const Scalar& b) { return binary(ScalarOp::bit_and, a, b); }
Scalar operator|(const Scalar& a, const Scalar& b) { return binary(ScalarOp::bit_or, a, b); }
Scalar operator<<(const Scalar& a, int b) { return binary(ScalarOp::shift_left, a, b); }
Scalar operator>>(const Scalar& a, int b) { return binary(ScalarOp::shift_right, a, b); }
Scalar is_below(const Scalar& a, const Scalar& b) { return binary(ScalarOp::less, a, b); }
Scalar is_equal(const Scalar& a, const Scalar& b) { return binary(ScalarOp::equal, a, b); }

/// The fields of an f32 or an f64, as signed integers of the same width.
struct Format {
  explicit Format(DType real)
      : real(real),
        whole(real == DType::f64 ? DType::i64 : DType::i32),
        fraction_bits(real == DType::f64 ? 52 : 23),
        bias(real == DType::f64 ? 1023 : 127),
        newton_steps(real == DType::f64 ? 2 : 0) {}

  Scalar integer(int64_t value) const { return tensor::integer_constant(whole, value); }
  Scalar bits_of(double value) const { return bitcast(whole, tensor::constant(real, value)); }
  Scalar sign_bit() const { return bits_of(-0.0); }
  Scalar infinity() const { return bits_of(std::numeric_limits<double>::infinity()); }
  Scalar not_a_number() const { return bits_of(std::numeric_limits<double>::quiet_NaN()); }
  Scalar hidden_bit() const { return integer(int64_t{1} << fraction_bits); }

  DType real;
  DType whole;
  int fraction_bits;
  int bias;
  int newton_steps;  ///< From the accuracy of an f32 to a few ULP.
};

struct Unpacked {
  Scalar magnitude;    ///< The bits without the sign.
  Scalar exponent;     ///< Biased, and below 1 for a denormal.
  Scalar significand;  ///< Normalised: the hidden bit is set, even for a denormal.
};

// Converting the bits of a denormal to a float normalises them.
Unpacked unpack(const Format& format, const Scalar& x) {
  const Scalar magnitude = bitcast(format.whole, x) & unary(ScalarOp::bit_not, format.sign_bit());
  const Scalar scale = format.integer(format.bias - 1 + format.fraction_bits)
                       << format.fraction_bits;
  const Scalar normal =
      select(is_below(magnitude, format.hidden_bit()),
             bitcast(format.whole, cast(format.real, magnitude)) - scale, magnitude);
  return {magnitude, normal >> format.fraction_bits,
          (normal & (format.hidden_bit() - format.integer(1))) | format.hidden_bit()};
}

// About 2^(fraction_bits + 1) times `x`, which is between 1 and 2 but for its error.
Scalar to_fixed_point(const Format& format, const Scalar& x) {
  return (bitcast(format.whole, x) - (format.bits_of(1) - format.hidden_bit())) << 1;
}

// Rounds a small product to the nearest integer by a magic number. A cast is slower, since it
// saturates.
Scalar nearest_integer(const Format& format, const Scalar& a, const Scalar& b) {
  const double magic = std::ldexp(1.5, format.fraction_bits);
  const Scalar rounded = unary(ScalarOp::floor, multiply_add(a, b, like(a, 0.5)));
  return bitcast(format.whole, rounded + like(a, magic)) - format.bits_of(magic);
}

// Appends a sticky bit to an `estimate` that is less than 1 from the exact result, on the side
// that the sign of `remainder` gives. The result is rounded to odd.
Scalar with_sticky_bit(const Scalar& estimate, const Scalar& remainder) {
  return (estimate << 1) + clamp(remainder, -1, 1);
}

// The magnitude nearest to a significand with two extra bits, ties going to even.
Scalar pack(const Format& format, const Scalar& exponent, const Scalar& extended) {
  const Scalar one = format.integer(1);
  const Scalar dropped = clamp(format.integer(3) - exponent, 2, format.fraction_bits + 4);
  const auto drop = [&](const Scalar& x) { return binary(ScalarOp::shift_right, x, dropped); };
  const Scalar under_half = binary(ScalarOp::shift_left, one, dropped - one) - one;
  const Scalar rounded = drop(extended + under_half + (drop(extended) & one));
  // The hidden bit adds 1 to the exponent.
  const Scalar field = clamp(exponent - one, 0, 2 * format.bias) << format.fraction_bits;
  return binary(ScalarOp::min, field + rounded, format.infinity());
}

// a / b, with two extra bits, for integers whose quotient is between 1 and 2. The first estimate is
// under 32 ULP off, so its remainder fits in a word even though the products overflow.
Scalar divide_significands(const Format& format, const Scalar& a, const Scalar& b) {
  const Scalar dividend = cast(format.real, a);
  const Scalar divisor = cast(format.real, b);
  const Scalar reciprocal = like(divisor, 1) / divisor;
  Scalar estimate = dividend * reciprocal;
  for (int step = 0; step < format.newton_steps; ++step) {
    estimate = multiply_add(dividend - estimate * divisor, reciprocal, estimate);
  }
  const Scalar quotient = to_fixed_point(format, estimate);
  const Scalar remainder = (a << (format.fraction_bits + 1)) - quotient * b;
  const Scalar error = nearest_integer(format, cast(format.real, remainder), reciprocal);
  return with_sticky_bit(quotient + error, remainder - error * b);
}

Scalar exact_quotient(const Scalar& x, const Scalar& y) {
  const Format format(x->type);
  const Unpacked a = unpack(format, x);
  const Unpacked b = unpack(format, y);
  const Scalar borrow = cast(format.whole, is_below(a.significand, b.significand));
  Scalar bits =
      pack(format, a.exponent + (format.integer(format.bias) - b.exponent) - borrow,
           divide_significands(format, binary(ScalarOp::shift_left, a.significand, borrow),
                               b.significand));

  const Scalar zero = format.integer(0);
  const Scalar is_zero = is_equal(a.magnitude, zero) | is_equal(b.magnitude, format.infinity());
  const Scalar is_infinite = is_equal(a.magnitude, format.infinity()) | is_equal(b.magnitude, zero);
  const Scalar has_nan =
      is_below(format.infinity(), binary(ScalarOp::max, a.magnitude, b.magnitude));
  bits = select(is_zero, zero, select(is_infinite, format.infinity(), bits));
  bits = select(has_nan | (is_zero & is_infinite), format.not_a_number(), bits);
  const Scalar signs =
      binary(ScalarOp::bit_xor, bitcast(format.whole, x), bitcast(format.whole, y));
  return bitcast(format.real, bits | (signs & format.sign_bit()));
}

// The root, with two extra bits, of a significand that is between 1 and 4.
Scalar root_of_significand(const Format& format, const Scalar& a) {
  Scalar square = cast(format.real, a);
  square = square * like(square, std::ldexp(1, -format.fraction_bits));
  Scalar estimate = unary(ScalarOp::sqrt, square);
  const Scalar slope = like(square, 0.5) / estimate;
  for (int step = 0; step < format.newton_steps; ++step) {
    estimate = multiply_add(square - estimate * estimate, slope, estimate);
  }
  const auto remainder = [&](const Scalar& root) {
    return (a << (format.fraction_bits + 2)) - root * root;
  };
  Scalar root = to_fixed_point(format, estimate);
  root = root + nearest_integer(format, cast(format.real, remainder(root)),
                                slope * like(slope, std::ldexp(1, -format.fraction_bits - 1)));
  return with_sticky_bit(root, remainder(root));
}

Scalar exact_root(const Scalar& x) {
  const Format format(x->type);
  const Unpacked a = unpack(format, x);
  // The bias is odd, so this sum is odd where the true exponent is.
  const Scalar twice = a.exponent + format.integer(format.bias);
  const Scalar extended = root_of_significand(
      format, binary(ScalarOp::shift_left, a.significand, twice & format.integer(1)));
  // A root is never a tie, and never denormal.
  Scalar bits = (((twice >> 1) - format.integer(1)) << format.fraction_bits) +
                ((extended + format.integer(2)) >> 2);
  const Scalar given = bitcast(format.whole, x);
  bits = select(is_below(a.magnitude, format.infinity()), bits, given);
  bits = select(is_below(given, format.integer(0)), format.not_a_number(), bits);
  return bitcast(format.real, select(is_equal(a.magnitude, format.integer(0)), given, bits));
}

// Null unless `x` is a constant whose reciprocal is exact and normal.
Scalar exact_reciprocal(const Scalar& x) {
  if (x->op != ScalarOp::constant) return nullptr;
  int exponent = 0;
  const double fraction = std::frexp(tensor::to_double(x->type, x->bits), &exponent);
  const bool is_exact = std::abs(fraction) == 0.5 && std::abs(exponent - 1) < Format(x->type).bias;
  return is_exact ? like(x, 1) / x : nullptr;
}

// Only erf, log and pow of f32 can do with the device's own division. Their divisors are of modest
// size, and no exact result depends on the quotient: erf clamps it, in log it affects only the
// small terms, and pow corrects it. tanh needs exact division, since it must saturate at exactly 1.
bool needs_exact_division(const tensor::ScalarNode& function) {
  return function.type != DType::f32 ||
         (function.op != ScalarOp::erf && function.op != ScalarOp::log &&
          function.op != ScalarOp::pow);
}

}  // namespace

Scalar correct_division(const Scalar& value, const Scalar& is_exact, Exp exp) {
  const auto is_kept = [&](const tensor::ScalarNode& function) {
    return exp == Exp::kept && function.op == ScalarOp::exp && function.type == DType::f32;
  };
  const auto correct = [&](tensor::ScalarNode node) -> Scalar {
    Scalar plain = tensor::make(node);
    if (!is_float(node.type) || plain->op == ScalarOp::constant) return plain;
    if (node.op == ScalarOp::sqrt) return select(is_exact, plain, exact_root(node.operands[0]));
    if (node.op == ScalarOp::pow) {
      const Scalar portable = pow_without_doubles(node.operands[0], node.operands[1]);
      return is_two(node.operands[1]) ? portable : select(is_exact, plain, portable);
    }
    if (node.op != ScalarOp::div) return plain;
    if (const Scalar factor = exact_reciprocal(node.operands[1])) return node.operands[0] * factor;
    return select(is_exact, plain, exact_quotient(node.operands[0], node.operands[1]));
  };
  const Scalar with_exact_divisions = expand_math(value, [&](const tensor::ScalarNode& function) {
    return needs_exact_division(function) && !is_kept(function);
  });
  return expand_math(tensor::rewrite(with_exact_divisions, correct),
                     [&](const tensor::ScalarNode& function) {
                       return function.op != ScalarOp::pow && !is_kept(function);
                     });
}

void correct_division(Kernel& kernel, const Scalar& is_exact) {
  visit(kernel.body, [&](Statement& statement) {
    if (statement.stored) statement.stored = correct_division(statement.stored, is_exact);
  });
}

}  // namespace anyshape::kernel
