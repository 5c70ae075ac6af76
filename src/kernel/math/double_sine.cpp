#include "kernel/math/double_sine.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "kernel/math/float_pairs.h"
#include "kernel/math/formula.h"

namespace anyshape::kernel {
namespace {

using namespace formula;

// 2/π after the point, in pieces whose products with half of an f64 are exact.
constexpr int piece_bits = 26;
constexpr auto two_over_pi = std::to_array<int32_t>(
    {0x28BE60D, 0x2E4E441, 0x14A7F09, 0x357D1F5, 0x0D37703, 0x1B62959, 0x24F10E4, 0x041FE51,
     0x18EAF7A, 0x3BC561B, 0x1C91B8E, 0x2424DD2, 0x3801924, 0x2EEA09D, 0x064873F, 0x21DEB1C,
     0x2C4A69C, 0x3EE8823, 0x17D4BAE, 0x34484E9, 0x271C09A, 0x345F7E4, 0x04E6475, 0x2398353,
     0x0E7D272, 0x045F8BB, 0x37E4A0E, 0x31FF897, 0x3FF7816, 0x180FEF2, 0x3C462D6, 0x20A6D1F,
     0x1B4D9FB, 0x0F27CB0, 0x26DD3D1, 0x23F669E, 0x17FA8B5, 0x3527BAC, 0x1FAF97C, 0x17B3D07,
     0x0E7DE29, 0x1292EA6, 0x2FED7EC, 0x11F8D5D, 0x021580C, 0x3046FC7});
constexpr size_t window_pieces = 8;

/// The pieces of 2/π that matter to an angle, and the angle scaled as if they were the first.
struct Window {
  Scalar angle;
  std::vector<Scalar> pieces;
};

// The leading pieces give a large angle only multiples of 4. A barrel shifter drops them, until the
// angle is below 2⁸⁰.
Window window_for(const Scalar& x) {
  Window window{x};
  for (const int32_t piece : two_over_pi) window.pieces.push_back(like(x, piece));
  for (size_t shift = 32; shift >= 1; shift /= 2) {
    const int bits = piece_bits * static_cast<int>(shift);
    const Scalar stays = binary(ScalarOp::less, window.angle, std::ldexp(1.0, 54 + bits));
    window.angle =
        tensor::select(stays, window.angle, window.angle * like(x, std::ldexp(1.0, -bits)));
    for (size_t i = 0; i + shift < window.pieces.size(); ++i) {
      window.pieces[i] = tensor::select(stays, window.pieces[i], window.pieces[i + shift]);
    }
  }
  window.pieces.resize(window_pieces);
  return window;
}

Scalar modulo_four(const Scalar& x) {
  return multiply_add(unary(ScalarOp::round, x * like(x, 0.25)), like(x, -4), x);
}

/// An angle of (`quarters` + `fraction`) × π/2.
struct Reduced {
  Scalar quarters;
  pairs::Pair fraction;
};

// Payne and Hanek's reduction. Every product is exact. The whole quarters leave the sum once the
// last large product is in it, so that the small ones keep their digits.
Reduced reduce_angle(const Scalar& x) {
  constexpr size_t large_pieces = 4;
  const Window window = window_for(x);
  const pairs::Pair angle = pairs::halves(window.angle);
  Reduced reduced{like(x, 0), {like(x, 0), like(x, 0)}};
  pairs::Pair& sum = reduced.fraction;
  for (size_t i = 0; i < window_pieces; ++i) {
    const Scalar piece =
        window.pieces[i] * like(x, std::ldexp(1.0, -piece_bits * static_cast<int>(i + 1)));
    for (const Scalar& half : {angle.high, angle.low}) {
      const pairs::Pair next = pairs::sum_in_any_order(
          sum.high, i + 1 < large_pieces ? modulo_four(half * piece) : half * piece);
      sum = {next.high, sum.low + next.low};
    }
    if (i + 1 != large_pieces) continue;
    reduced.quarters = unary(ScalarOp::round, sum.high);
    sum = pairs::sum_in_any_order(sum.high - reduced.quarters, sum.low);
  }
  return reduced;
}

// The terms of degree `first`, `first` + 2 and on of the sine's or cosine's series, over x^`first`.
Scalar series_from(int first, const Scalar& square) {
  std::vector<double> series;
  double coefficient = 1;
  for (int degree = 2; degree <= 19; ++degree) {
    coefficient /= degree % 2 == 0 ? -degree : degree;
    if (degree >= first && degree % 2 == first % 2) series.push_back(coefficient);
  }
  return polynomial(square, series);
}

}  // namespace

Scalar expand_double_sine(const Scalar& x, bool is_cosine) {
  const Scalar magnitude = unary(ScalarOp::abs, x);
  const Reduced reduced = reduce_angle(magnitude);
  const Scalar is_small = binary(ScalarOp::less, magnitude, 0.75);
  const Scalar half_pi = like(x, std::numbers::pi / 2);
  const Scalar angle =
      tensor::select(is_small, magnitude, (reduced.fraction.high + reduced.fraction.low) * half_pi);
  const Scalar square = angle * angle;
  const Scalar sine = multiply_add(angle * square, series_from(3, square), angle);
  const Scalar cosine = multiply_add(square, series_from(2, square), like(x, 1));

  // Doubles from 2⁵² to 2⁵³ are whole numbers, which lie in their low bits.
  const Scalar quarters =
      tensor::bitcast(DType::u64, reduced.quarters + like(x, 0x1.8p52 + (is_cosine ? 1 : 0)));
  const Scalar value = tensor::select(
      binary(ScalarOp::equal, binary(ScalarOp::bit_and, quarters, 1), 0), sine, cosine);
  Scalar sign = binary(ScalarOp::shift_left, quarters, 62);
  if (!is_cosine) sign = binary(ScalarOp::bit_xor, sign, tensor::bitcast(DType::u64, x));
  sign = binary(ScalarOp::bit_and, sign, tensor::constant_bits(DType::u64, uint64_t{1} << 63));
  return tensor::bitcast(DType::f64,
                         binary(ScalarOp::bit_xor, tensor::bitcast(DType::u64, value), sign));
}

}  // namespace anyshape::kernel
