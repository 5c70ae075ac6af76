#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace anyshape::ptx {

/// A type of PTX, such as `.s32` or `.f16x2`.
struct Type {
  enum Kind { untyped, unsigned_integer, signed_integer, ieee, bfloat, tensor_float, predicate };

  Kind kind = untyped;
  int bits = 32;  ///< Of one element.
  int count = 1;

  bool operator==(const Type&) const = default;
  int bytes() const { return (bits * count + 7) / 8; }
  bool is_integer() const { return kind <= signed_integer; }
  bool is_signed() const { return kind == signed_integer; }
  bool is_float() const { return kind == ieee || kind == bfloat || kind == tensor_float; }
  Type element() const { return {kind, bits}; }

  /// The low `bits` of `value`, sign-extended if the type is signed and zero-extended if not.
  uint64_t extend(uint64_t value) const {
    const int unused = 64 - bits;
    return is_signed() ? static_cast<int64_t>(value << unused) >> unused
                       : value << unused >> unused;
  }
};

inline constexpr Type f16{Type::ieee, 16};
inline constexpr Type bf16{Type::bfloat, 16};
inline constexpr Type f32{Type::ieee, 32};
inline constexpr Type f64{Type::ieee, 64};

/// `name` has no leading dot.
std::optional<Type> parse_type(std::string_view name);

/// The value of one element of a float type, or of an integer type of up to 32 bits.
double value_of(Type type, uint64_t bits);

/// Rounds to one element of a float type, in the host's current rounding mode. NaN becomes the
/// canonical NaN, which has all bits set but the sign.
uint64_t float_bits(Type type, double value);

}  // namespace anyshape::ptx
