#include "base/narrow.h"

namespace anyshape {

using Specials = FloatFormat::Specials;

int32_t FloatFormat::largest() const {
  if (specials == Specials::ieee) return sign_bit() - (1 << fraction_bits) - 1;
  return sign_bit() - (specials == Specials::last_is_nan ? 2 : 1);
}

int32_t FloatFormat::not_a_number() const {
  if (specials == Specials::ieee) return overflow() + (1 << (fraction_bits - 1));
  return specials == Specials::none ? 0 : overflow();
}

std::optional<FloatFormat> float_format(DType type) {
  switch (type) {
    case DType::f16:
      return FloatFormat{5, 10, 15, Specials::ieee};
    case DType::bf16:
      return FloatFormat{8, 7, 127, Specials::ieee};
    case DType::f8e4m3fn:
      return FloatFormat{4, 3, 7, Specials::last_is_nan};
    case DType::f8e4m3fnuz:
      return FloatFormat{4, 3, 8, Specials::negative_zero};
    case DType::f8e5m2:
      return FloatFormat{5, 2, 15, Specials::ieee};
    case DType::f8e5m2fnuz:
      return FloatFormat{5, 2, 16, Specials::negative_zero};
    case DType::f4e2m1:
      return FloatFormat{2, 1, 1, Specials::none};
    default:
      return std::nullopt;
  }
}

bool is_real(DType type) { return is_float(wide_type(type)); }

int bit_width(DType type) {
  if (type == DType::i2 || type == DType::u2) return 2;
  if (type == DType::i4 || type == DType::u4 || type == DType::f4e2m1) return 4;
  return 8 * size_of(type);
}

DType wide_type(DType type) {
  if (type == DType::i4 || type == DType::i2) return DType::i8;
  if (type == DType::u4 || type == DType::u2) return DType::u8;
  return is_narrow(type) ? DType::f32 : type;
}

}  // namespace anyshape
