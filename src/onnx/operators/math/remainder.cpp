// Mod, which is exact for floats too.

#include <cmath>

#include "onnx/control/control_flow.h"
#include "onnx/operators/nn/positions.h"
#include "onnx/operators/registry.h"

namespace anyshape::onnx {
namespace {

Scalar magnitude(const Scalar& x) { return unary(ScalarOp::abs, x); }

/// Of the magnitudes: long division in doubles, 28 bits of the quotient at a time.
Scalar float_remainder(const Scalar& a, const Scalar& b) {
  const Scalar divisor = cast(DType::f64, magnitude(b));
  Scalar rest = cast(DType::f64, magnitude(a));
  for (int shift = 252; shift >= 0; shift -= 28) {
    const Scalar step = divisor * number(divisor, std::ldexp(1.0, shift));
    rest = select(less(rest, step), rest, rest - unary(ScalarOp::floor, rest / step) * step);
  }
  return cast(DType::f32, rest);
}

/// The magnitude of a double is `mantissa` × 2^(`exponent` − 1075).
struct Parts {
  Scalar mantissa;
  Scalar exponent;

  explicit Parts(const Scalar& x) {
    const Scalar bits = tensor::bitcast(DType::i64, magnitude(x));
    exponent =
        maximum(tensor::apply(ScalarOp::shift_right, {bits, number(bits, 52)}), number(bits, 1));
    mantissa = bits - (exponent - number(bits, 1)) * number(bits, 0x1p52);
  }
};

/// The same of doubles: long division of the mantissas, in a loop as long as any quotient needs.
Tensor double_remainder(Node& node, const Tensor& a, const Tensor& b) {
  constexpr int64_t spare_bits = 10;
  const Tensor gaps = map(
      node, {a, b}, [](const Scalars& x) { return Parts(x[0]).exponent - Parts(x[1]).exponent; });
  const Expr widest = read_greatest(node, gaps.shape, [&](const Indices& i) { return gaps.at(i); });
  const auto reduced = [](const Scalar& rest, const Scalar& divisor) {
    return tensor::apply(ScalarOp::rem, {rest, Parts(divisor).mantissa});
  };
  const Tensor first =
      map(node, {a, b}, [&](const Scalars& x) { return reduced(Parts(x[0]).mantissa, x[1]); });
  const auto step = [&](const Expr& iteration, const Tensors& carried) -> Iteration {
    return {{map(node, {carried[0], b, gaps}, [&](const Scalars& x) {
      const Scalar left =
          maximum(x[2] - tensor::index_value(iteration * spare_bits), number(x[2], 0));
      const Scalar shift = minimum(left, number(left, spare_bits));
      return reduced(tensor::apply(ScalarOp::shift_left, {x[0], shift}), x[1]);
    })}};
  };
  const Tensor rest = repeat(node.builder, sym::ceil_div(widest, spare_bits), {first}, step).at(0);
  return map(node, {a, b, rest}, [](const Scalars& x) {
    const Scalar power = tensor::bitcast(DType::f64, Parts(x[1]).exponent * number(x[2], 0x1p52));
    const Scalar value = cast(DType::f64, x[2]) * number(power, 0x1p-52) * power;
    const Scalar is_defined = both(less(magnitude(x[0]), number(power, INFINITY)),
                                   less(number(power, 0), magnitude(x[1])));
    return select(less(magnitude(x[0]), magnitude(x[1])), magnitude(x[0]),
                  select(is_defined, value, number(power, NAN)));
  });
}

/// The float `size`, with the sign bit of `x`.
Scalar with_sign_of(const Scalar& x, const Scalar& size) {
  const Scalar bits = tensor::bitcast(x->type == DType::f32 ? DType::i32 : DType::i64, x);
  return select(is_negative(bits), unary(ScalarOp::neg, size), size);
}

/// With the sign of `a`.
Tensor truncated_remainder(Node& node, const Tensor& a, const Tensor& b) {
  if (a.type == DType::f64) {
    return map(node, {a, double_remainder(node, a, b)},
               [](const Scalars& x) { return with_sign_of(x[0], x[1]); });
  }
  return map(node, {a, b}, [](const Scalars& x) {
    return is_float(x[0]->type) ? with_sign_of(x[0], float_remainder(x[0], x[1]))
                                : tensor::apply(ScalarOp::rem, x);
  });
}

void modulo(Node& node) {
  const Tensor a = node.input(0);
  if (a.type == DType::boolean) invalid("it is not defined on bool");
  const Tensor b = node.input_like(1, a);
  const bool follows_dividend = node.flag("fmod");
  if (is_float(a.type) && !follows_dividend && node.opset < 28)
    invalid("on floats it needs fmod = 1");
  const Tensor rest = truncated_remainder(node, a, b);
  if (follows_dividend || (!is_float(a.type) && !is_signed_integer(a.type)))
    return node.produce(rest);
  node.produce(map(node, {rest, b}, [](const Scalars& x) {
    const Scalar differs =
        select(is_negative(x[1]), less(number(x[0], 0), x[0]), is_negative(x[0]));
    const Scalar floored = select(differs, x[0] + x[1], x[0]);
    return is_float(floored->type) ? with_sign_of(x[1], magnitude(floored)) : floored;
  }));
}

}  // namespace

Operators remainder_operators() { return {{"Mod", modulo}}; }

}  // namespace anyshape::onnx
