#pragma once

// How the narrow types encode their values.

#include <cstdint>
#include <optional>

#include "base/dtype.h"

namespace anyshape {

/// A sign bit, then the exponent, then the fraction, with denormals. float8e8m0 is not one: it is
/// the exponent of a float and nothing else.
struct FloatFormat {
  enum class Specials {
    ieee,           ///< Infinity follows the largest number, and NaNs follow that.
    last_is_nan,    ///< No infinity; NaN follows the largest number.
    negative_zero,  ///< No infinity and no −0, whose code is the only NaN.
    none,
  };

  int exponent_bits = 0;
  int fraction_bits = 0;
  int bias = 0;
  Specials specials = Specials::ieee;

  int32_t sign_bit() const { return 1 << (exponent_bits + fraction_bits); }
  // These are codes without a sign.
  int32_t largest() const;
  /// What a number beyond the largest becomes: infinity, else NaN, else the largest.
  int32_t overflow() const { return largest() + (specials == Specials::none ? 0 : 1); }
  /// What NaN becomes: a quiet NaN, else 0.
  int32_t not_a_number() const;
};

std::optional<FloatFormat> float_format(DType type);
/// Whether `type` is a float of any width.
bool is_real(DType type);
/// The bits that an element takes in an ONNX file.
int bit_width(DType type);
/// The type that holds each value of a narrow one: f32, i8 or u8. Any other type is its own.
DType wide_type(DType type);

}  // namespace anyshape
