#include "kernel/math/sine.h"

#include <array>
#include <limits>
#include <numbers>

#include "kernel/math/formula.h"

namespace anyshape::kernel {
namespace {

using namespace formula;

constexpr DType f32 = DType::f32;
constexpr DType u32 = DType::u32;

Scalar left(const Scalar& x, int count) { return binary(ScalarOp::shift_left, x, count); }
Scalar right(const Scalar& x, int count) { return binary(ScalarOp::shift_right, x, count); }
Scalar masked(const Scalar& x, uint32_t mask) { return binary(ScalarOp::bit_and, x, mask); }

// The upper word of a 64-bit product.
Scalar multiply_high(const Scalar& a, const Scalar& b) {
  const Scalar a_low = masked(a, 0xFFFF);
  const Scalar b_low = masked(b, 0xFFFF);
  const Scalar first = a_low * right(b, 16) + right(a_low * b_low, 16);
  const Scalar second = right(a, 16) * b_low + masked(first, 0xFFFF);
  return right(a, 16) * right(b, 16) + right(first, 16) + right(second, 16);
}

// 96 bits of 2/π, from `position`, which is under 160 and counts the 32 zeros before the point.
std::array<Scalar, 3> window_at(const Scalar& position) {
  constexpr std::array<uint32_t, 8> table{0,          0xA2F9836E, 0x4E441529, 0xFC2757D1,
                                          0xF534DDC0, 0xDB629599, 0x3C439041, 0xFE5163AB};
  const auto word = [&](size_t ahead) {
    Scalar chosen = like(position, table.at(ahead));
    for (int first = 1; first <= 4; ++first) {
      chosen = tensor::select(binary(ScalarOp::less, position, 32 * first), chosen,
                              like(position, table.at(first + ahead)));
    }
    return chosen;
  };
  std::array<Scalar, 3> window;
  for (size_t i = 0; i < window.size(); ++i) {
    // Shift counts are taken modulo 32, so the second shift is by 31 − position % 32.
    window.at(i) =
        binary(ScalarOp::shift_left, word(i), position) +
        binary(ScalarOp::shift_right, right(word(i + 1), 1), unary(ScalarOp::bit_not, position));
  }
  return window;
}

/// An angle of `quarters` × π/2 + `head` + `tail`, where `tail` is the rounding error of `head`.
struct Reduced {
  Scalar quarters;
  Scalar head;
  Scalar tail;
};

// Payne and Hanek's reduction, for x ≥ ½. Of x × 2/π only 2 bits before the point and 62 after it
// matter, so the exponent picks the part of 2/π by which to multiply the mantissa.
Reduced reduce_angle(const Scalar& x) {
  const Scalar bits = tensor::bitcast(u32, x);
  const Scalar mantissa = masked(bits, 0x7FFFFF) + like(bits, 0x800000);
  const auto window = window_at(right(bits, 23) - like(bits, 120));
  const Scalar carried = multiply_high(mantissa, window[2]);
  const Scalar low = mantissa * window[1] + carried;
  const Scalar high = mantissa * window[0] + multiply_high(mantissa, window[1]) +
                      tensor::cast(u32, binary(ScalarOp::less, low, carried));
  const Scalar quarters = right(high + like(high, 0x1p29), 30);
  const Scalar rest = tensor::bitcast(DType::i32, high - left(quarters, 30));

  // The fraction, in three pieces that floats hold exactly.
  const auto piece = [&](const Scalar& integer, double unit) {
    return tensor::cast(f32, tensor::bitcast(DType::i32, integer)) * like(x, unit);
  };
  const Scalar first = piece(right(rest, 8), 0x1p-22);
  const Scalar second = piece(left(masked(high, 0xFF), 16) + right(low, 16), 0x1p-46);
  const Scalar sum = first + second;
  const Scalar remainder = first - sum + second + piece(masked(low, 0xFFFF), 0x1p-62);

  // Factors of 12 bits have an exact product.
  constexpr double half_pi = std::numbers::pi / 2;
  constexpr double short_half_pi = 3217.0 / 2048;
  const Scalar top = tensor::bitcast(f32, masked(tensor::bitcast(u32, sum), 0xFFFFF000));
  const Scalar large = top * like(x, short_half_pi);
  const Scalar small =
      multiply_add(sum - top + remainder, like(x, half_pi), top * like(x, half_pi - short_half_pi));
  const Scalar head = large + small;
  return {quarters, head, large - head + small};
}

Scalar sine_near_zero(const Scalar& head, const Scalar& tail) {
  const Scalar square = head * head;
  const Scalar series = polynomial(square, {-1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880});
  return head + multiply_add(square, multiply_add(head, series, tail * like(head, -0.5)), tail);
}

Scalar cosine_near_zero(const Scalar& head, const Scalar& tail) {
  const Scalar square = head * head;
  const Scalar series = polynomial(square, {1.0 / 24, -1.0 / 720, 1.0 / 40320, -1.0 / 3628800});
  const Scalar half_square = square * like(head, 0.5);
  const Scalar coarse = like(head, 1) - half_square;
  const Scalar lost = like(head, 1) - coarse - half_square;
  return coarse + multiply_add(square * square, series, lost - head * tail);
}

}  // namespace

Scalar expand_sine(const Scalar& x, bool is_cosine) {
  const Scalar magnitude = unary(ScalarOp::abs, x);
  const Reduced reduced = reduce_angle(magnitude);
  const Scalar is_small = binary(ScalarOp::less, magnitude, 0.75);
  const Scalar head = tensor::select(is_small, magnitude, reduced.head);
  const Scalar tail = tensor::select(is_small, like(x, 0), reduced.tail);
  const Scalar quarters = tensor::select(is_small, tensor::constant(u32, 0), reduced.quarters) +
                          tensor::constant(u32, is_cosine ? 1 : 0);

  const Scalar value = tensor::select(binary(ScalarOp::equal, masked(quarters, 1), 0),
                                      sine_near_zero(head, tail), cosine_near_zero(head, tail));
  Scalar sign = left(quarters, 30);
  if (!is_cosine) sign = binary(ScalarOp::bit_xor, sign, tensor::bitcast(u32, x));
  const Scalar bits =
      binary(ScalarOp::bit_xor, tensor::bitcast(u32, value), masked(sign, 0x80000000));
  return tensor::select(binary(ScalarOp::less, magnitude, std::numeric_limits<double>::infinity()),
                        tensor::bitcast(f32, bits),
                        like(x, std::numeric_limits<double>::quiet_NaN()));
}

}  // namespace anyshape::kernel
