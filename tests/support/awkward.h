#pragma once

// The values on which processors and languages disagree.

#include <array>
#include <cmath>
#include <limits>

#include "tensor/scalar.h"

namespace anyshape::testing {

inline constexpr std::array all_types{DType::f32, DType::f64, DType::boolean, DType::i8,
                                      DType::u8,  DType::i16, DType::u16,     DType::i32,
                                      DType::u32, DType::i64, DType::u64};
inline constexpr size_t value_count = 25;

inline std::array<tensor::Scalar, value_count> awkward_values(DType type) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  constexpr int64_t highest = std::numeric_limits<int64_t>::max();
  const std::array<double, value_count> floats{
      0,       -0.0,   1,     -1,    0.5,      -0.5,      1.5,         2.5,    -2.5,
      127.5,   -128.5, 255.9, 256,   32768,    65536,     0x1p31,      0x1p32, 0x1p63,
      -0x1p63, 0x1p64, 1e30,  1e-40, infinity, -infinity, std::nan("")};
  const std::array<int64_t, value_count> integers{0,
                                                  1,
                                                  -1,
                                                  2,
                                                  -2,
                                                  3,
                                                  -7,
                                                  8,
                                                  15,
                                                  31,
                                                  33,
                                                  64,
                                                  127,
                                                  -128,
                                                  255,
                                                  32767,
                                                  -32768,
                                                  65535,
                                                  0x7FFFFFFF,
                                                  -0x80000000LL,
                                                  0xFFFFFFFF,
                                                  0x1000001,
                                                  highest,
                                                  -highest - 1,
                                                  0x1FFFFFE0000001};
  std::array<tensor::Scalar, value_count> values;
  for (size_t i = 0; i < value_count; ++i) {
    values[i] = is_float(type) ? tensor::constant(type, floats[i])
                               : tensor::integer_constant(type, integers[i]);
  }
  return values;
}

/// The maths functions are approximate, and have tests of their own.
inline bool is_exact(tensor::ScalarOp op) {
  using tensor::ScalarOp;
  return (op < ScalarOp::exp || op > ScalarOp::cos) && op != ScalarOp::pow;
}

}  // namespace anyshape::testing
