// Logic, shifts and bit fields.

#include <algorithm>

#include "ptx/instructions/families.h"
#include "ptx/instructions/lanewise.h"

namespace anyshape::ptx {
namespace {

template <typename T>
constexpr uint32_t width = 8 * sizeof(T);

uint64_t low_bits(uint32_t count) { return count >= 64 ? UINT64_MAX : (uint64_t{1} << count) - 1; }

template <typename Operation>
void logic(Decoder& d) {
  const auto decode = [&]<typename T>(T) {
    lanewise(d, [](T a, T b) -> T { return Operation()(a, b); });
  };
  return d.take("pred") ? decode(uint8_t{}) : with_unsigned(d, d.type(), decode);
}

void complement(Decoder& d) {
  if (d.take("pred")) return lanewise(d, [](bool a) { return !a; });
  with_unsigned(d, d.type(), [&]<typename T>(T) { lanewise(d, [](T a) -> T { return ~a; }); });
}

void logic_by_table(Decoder& d) {
  d.require("b32");
  lanewise(d, [](uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
    uint32_t result = 0;
    for (uint32_t row = 0; row < 8; ++row) {
      if ((table >> row & 1) == 0) continue;
      result |= ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) & ((row & 1) != 0 ? c : ~c);
    }
    return result;
  });
}

// A count beyond the width is clamped, not wrapped.
void shift_left(Decoder& d) {
  with_unsigned(d, d.type(), [&]<typename T>(T) {
    lanewise(d, [](T a, uint32_t count) -> T { return count < width<T> ? a << count : 0; });
  });
}

void shift_right(Decoder& d) {
  with_integer(d, d.type(), [&]<typename T>(T) {
    lanewise(d, [](T a, uint32_t count) -> T {
      if constexpr (std::is_signed_v<T>) return a >> std::min(count, width<T> - 1);
      return count < width<T> ? a >> count : 0;
    });
  });
}

// A position or a length of `.clamp` is at most 32, and one of `.wrap` is taken modulo 32.
Register limited_source(Decoder& d, bool clamps) {
  if (clamps) return computed(d, [](uint32_t n) { return std::min(n, 32U); }, {d.source(4)});
  return computed(d, [](uint32_t n) { return n % 32; }, {d.source(4)});
}

void funnel_shift(Decoder& d) {
  const bool is_left = d.require_any({"l", "r"}) == "l";
  const bool clamps = d.require_any({"clamp", "wrap"}) == "clamp";
  d.require("b32");
  const Register result = d.result(4);
  const std::array operands{d.source(4), d.source(4), limited_source(d, clamps)};
  const auto left = [](uint32_t low, uint32_t high, uint32_t count) -> uint32_t {
    return (uint64_t{high} << 32 | low) << count % 64 >> 32;
  };
  const auto right = [](uint32_t low, uint32_t high, uint32_t count) -> uint32_t {
    return (uint64_t{high} << 32 | low) >> count % 64;
  };
  return is_left ? assign(d, result, left, operands) : assign(d, result, right, operands);
}

void bit_mask(Decoder& d) {
  const bool clamps = d.require_any({"clamp", "wrap"}) == "clamp";
  d.require("b32");
  const Register result = d.result(4);
  const auto mask = [](uint32_t at, uint32_t length) -> uint32_t {
    return low_bits(length) << at % 64;
  };
  assign(d, result, mask, {limited_source(d, clamps), limited_source(d, clamps)});
}

// Bits beyond the field, or beyond the operand, repeat the field's last bit if the type is signed.
void extract_field(Decoder& d) {
  with_integer(d, d.type(), [&]<typename T>(T) {
    lanewise(d, [](T a, uint32_t at, uint32_t length) -> T {
      at &= 0xff;
      length &= 0xff;
      if (length == 0 || (at >= width<T> && !std::is_signed_v<T>)) return 0;
      const uint64_t shifted = a >> std::min(at, width<T> - 1);
      const Type::Kind kind = std::is_signed_v<T> ? Type::signed_integer : Type::untyped;
      return Type{kind, static_cast<int>(std::min(length, 64U))}.extend(shifted);
    });
  });
}

void insert_field(Decoder& d) {
  with_unsigned(d, d.type(), [&]<typename T>(T) {
    lanewise(d, [](T field, T base, uint32_t at, uint32_t length) -> T {
      at &= 0xff;
      if (at >= width<T>) return base;
      const uint64_t mask = low_bits(length & 0xff) << at;
      return (base & ~mask) | (uint64_t{field} << at & mask);
    });
  });
}

// Each nibble of `choice` names one of the eight bytes. Its top bit asks for that byte's sign.
void permute(Decoder& d) {
  d.require("b32");
  lanewise(d, [](uint32_t a, uint32_t b, uint32_t choice) {
    uint32_t result = 0;
    for (int i = 0; i < 4; ++i, choice >>= 4) {
      const uint32_t byte = ((choice & 4) != 0 ? b : a) >> 8 * (choice & 3) & 0xff;
      result |= ((choice & 8) != 0 ? (byte >> 7) * 0xff : byte) << 8 * i;
    }
    return result;
  });
}

void count_ones(Decoder& d) {
  with_unsigned(d, d.type(),
                [&]<typename T>(T) { lanewise(d, [](T a) { return std::popcount(a); }); });
}

void count_leading_zeros(Decoder& d) {
  with_unsigned(d, d.type(),
                [&]<typename T>(T) { lanewise(d, [](T a) { return std::countl_zero(a); }); });
}

// The highest bit that differs from the sign, or −1.
void find_highest(Decoder& d) {
  const bool gives_shift = d.take("shiftamt");
  with_integer(d, d.type(), [&]<typename T>(T) {
    const Register result = d.result(4);
    const auto find = [](T a, bool as_shift) {
      const std::make_unsigned_t<T> bits = std::cmp_less(a, 0) ? ~a : a;
      const int zeros = std::countl_zero(bits);
      return bits == 0 ? -1 : as_shift ? zeros : int{width<T>} - 1 - zeros;
    };
    assign(d, result, find, {d.source(sizeof(T)), d.constant(gives_shift)});
  });
}

void reverse(Decoder& d) {
  with_unsigned(d, d.type(), [&]<typename T>(T) {
    lanewise(d, [](T a) {
      T result = 0;
      for (uint32_t bit = 0; bit < width<T>; ++bit) result = result << 1 | (a >> bit & 1);
      return result;
    });
  });
}

}  // namespace

Opcodes bit_opcodes() {
  return {{"and", logic<std::bit_and<>>},
          {"or", logic<std::bit_or<>>},
          {"xor", logic<std::bit_xor<>>},
          {"not", complement},
          {"lop3", logic_by_table},
          {"shl", shift_left},
          {"shr", shift_right},
          {"shf", funnel_shift},
          {"bmsk", bit_mask},
          {"bfe", extract_field},
          {"bfi", insert_field},
          {"prmt", permute},
          {"popc", count_ones},
          {"clz", count_leading_zeros},
          {"bfind", find_highest},
          {"brev", reverse}};
}

}  // namespace anyshape::ptx
