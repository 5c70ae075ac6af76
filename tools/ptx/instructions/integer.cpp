// Integer arithmetic. It wraps, so what is the same for both signs is computed unsigned.

#include <algorithm>

#include "ptx/instructions/families.h"
#include "ptx/instructions/lanewise.h"

namespace anyshape::ptx {
namespace {

__extension__ using Int128 = __int128;
__extension__ using Uint128 = unsigned __int128;

/// Holds the whole product of two T.
template <typename T>
using Wide = std::conditional_t<
    sizeof(T) == 8, std::conditional_t<std::is_signed_v<T>, Int128, Uint128>,
    std::conditional_t<sizeof(T) == 4, std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>,
                       std::conditional_t<std::is_signed_v<T>, int32_t, uint32_t>>>;

template <typename T>
T negated(T a) {
  return static_cast<T>(-static_cast<uint64_t>(a));
}

void add(Decoder& d) {
  with_unsigned(d, d.type(),
                [&]<typename T>(T) { lanewise(d, [](T a, T b) -> T { return a + b; }); });
}

void subtract(Decoder& d) {
  with_unsigned(d, d.type(),
                [&]<typename T>(T) { lanewise(d, [](T a, T b) -> T { return a - b; }); });
}

// `mul` is `mad` with an addend of 0.
template <bool has_addend>
void multiply(Decoder& d) {
  const std::string_view part = d.require_any({"lo", "hi", "wide"});
  const Type type = d.type();
  const uint32_t result_bytes = type.bytes() * (part == "wide" ? 2 : 1);
  const Register result = d.result(result_bytes);
  const std::array operands{d.source(type.bytes()), d.source(type.bytes()),
                            has_addend ? d.source(result_bytes) : d.constant(0)};
  if (part == "lo") {
    return with_unsigned(d, type, [&]<typename T>(T) {
      assign(d, result, [](T a, T b, T c) -> T { return 1U * a * b + c; }, operands);
    });
  }
  with_integer(d, type, [&]<typename T>(T) {
    if (part == "hi") {
      using U = std::make_unsigned_t<T>;
      const auto high = [](T a, T b, U c) -> U { return U(Wide<T>{a} * b >> 8 * sizeof(T)) + c; };
      assign(d, result, high, operands);
    } else if constexpr (sizeof(T) < 8) {
      using U = std::make_unsigned_t<Wide<T>>;
      assign(d, result, [](T a, T b, U c) -> U { return U(Wide<T>{a} * b) + c; }, operands);
    }
  });
}

// PTX leaves the result of a division by 0 open. Here it has all bits set.
void divide(Decoder& d) {
  with_integer(d, d.type(), [&]<typename T>(T) {
    lanewise(d, [](T a, T b) -> T {
      return b == 0 ? T(-1) : std::is_signed_v<T> && b == T(-1) ? negated(a) : a / b;
    });
  });
}

void remainder(Decoder& d) {
  with_integer(d, d.type(), [&]<typename T>(T) {
    lanewise(d, [](T a, T b) -> T {
      return b == 0 ? T(-1) : std::is_signed_v<T> && b == T(-1) ? 0 : a % b;
    });
  });
}

void negate(Decoder& d) {
  with_unsigned(d, d.type(), [&]<typename T>(T) { lanewise(d, [](T a) { return negated(a); }); });
}

void absolute(Decoder& d) {
  with_unsigned(d, d.type(), [&]<typename T>(T) {
    lanewise(d, [](std::make_signed_t<T> a) { return a < 0 ? negated(a) : a; });
  });
}

template <bool is_maximum>
void extremum(Decoder& d) {
  with_integer(d, d.type(), [&]<typename T>(T) {
    lanewise(d, [](T a, T b) { return (a < b) == is_maximum ? b : a; });
  });
}

template <typename A, typename B>
void dot_product_of(Decoder& d) {
  lanewise(d, [](uint32_t a, uint32_t b, uint32_t c) {
    for (int shift = 0; shift < 32; shift += 8) c += A(a >> shift) * B(b >> shift);
    return c;
  });
}

void dot_product(Decoder& d) {
  const bool is_a_signed = d.require_any({"s32", "u32"}) == "s32";
  const bool is_b_signed = d.require_any({"s32", "u32"}) == "s32";
  if (is_a_signed) {
    return is_b_signed ? dot_product_of<int8_t, int8_t>(d) : dot_product_of<int8_t, uint8_t>(d);
  }
  return is_b_signed ? dot_product_of<uint8_t, int8_t>(d) : dot_product_of<uint8_t, uint8_t>(d);
}

}  // namespace

Opcodes integer_opcodes() {
  return {{"add", add},
          {"sub", subtract},
          {"mul", multiply<false>},
          {"mad", multiply<true>},
          {"div", divide},
          {"rem", remainder},
          {"neg", negate},
          {"abs", absolute},
          {"min", extremum<false>},
          {"max", extremum<true>},
          {"dp4a", dot_product}};
}

}  // namespace anyshape::ptx
