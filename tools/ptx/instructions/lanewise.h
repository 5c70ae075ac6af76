#pragma once

// Makes an instruction of a lambda on one lane's values. The lambda's own types say how operands
// are read and the result is written; `bool` is a predicate. It also runs on the junk of inactive
// lanes, so it must not trap.

#include <cmath>
#include <type_traits>
#include <utility>

#include "ptx/decoder.h"

namespace anyshape::ptx {

template <typename T>
T get_lane(const Row* rows, int lane) {
  if constexpr (sizeof(T) == 8) {
    return std::bit_cast<T>(rows[0][lane] | uint64_t{rows[1][lane]} << 32);
  } else if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(rows[0][lane]);
  } else if constexpr (std::is_same_v<T, bool>) {
    return (rows[0][lane] & 1) != 0;
  } else {
    return static_cast<T>(rows[0][lane]);
  }
}

/// A float32 NaN becomes the canonical one, as in a GPU's arithmetic.
template <typename T>
void set_lane(Row* rows, int lane, T value) {
  if constexpr (sizeof(T) == 8) {
    rows[0][lane] = std::bit_cast<uint64_t>(value);
    rows[1][lane] = std::bit_cast<uint64_t>(value) >> 32;
  } else if constexpr (std::is_same_v<T, float>) {
    rows[0][lane] = std::isnan(value) ? 0x7fffffff : std::bit_cast<uint32_t>(value);
  } else {
    rows[0][lane] = static_cast<uint32_t>(value);  // NOLINT(bugprone-signed-char-misuse)
  }
}

template <typename Lambda, typename Call = decltype(&Lambda::operator())>
struct Lanewise;

template <typename Lambda, typename Result, typename... Operands>
struct Lanewise<Lambda, Result (Lambda::*)(Operands...) const> {
  static constexpr uint32_t result_bytes = sizeof(Result);
  static constexpr size_t arity = sizeof...(Operands);

  static std::array<Register, arity> take_operands(Decoder& decoder) {
    return {decoder.source(sizeof(Operands))...};
  }

  static void compute(Row* result, const Row* a, const Row* b, const Row* c, const Row* d) {
    apply(result, {a, b, c, d}, std::index_sequence_for<Operands...>());
  }

  template <size_t... I>
  static void apply(Row* result, std::array<const Row*, 4> operands, std::index_sequence<I...>) {
#ifndef __clang__
#pragma GCC ivdep  // Rows are either the same or disjoint.
#pragma GCC unroll 4
#endif
    for (int lane = 0; lane < warp_lanes; ++lane) {
      set_lane<Result>(result, lane, Lambda()(get_lane<Operands>(operands[I], lane)...));
    }
  }
};

/// Emits `result = lambda(operands)`.
template <typename Lambda>
void assign(Decoder& decoder, Register result, Lambda /*lambda*/,
            const std::array<Register, Lanewise<Lambda>::arity>& operands,
            int rounding = FE_TONEAREST) {
  decoder.emit_compute(Lanewise<Lambda>::compute, {result.row, Lanewise<Lambda>::result_bytes},
                       operands, rounding);
}

/// The same into a temporary, which it returns.
template <typename Lambda>
Register computed(Decoder& decoder, Lambda lambda,
                  const std::array<Register, Lanewise<Lambda>::arity>& operands,
                  int rounding = FE_TONEAREST) {
  const Register result = decoder.temporary();
  assign(decoder, result, lambda, operands, rounding);
  return result;
}

/// The same with the statement's own result and operands.
template <typename Lambda>
void lanewise(Decoder& decoder, Lambda lambda) {
  const Register result = decoder.result(Lanewise<Lambda>::result_bytes);
  assign(decoder, result, lambda, Lanewise<Lambda>::take_operands(decoder));
}

/// Calls `body` with a value of the unsigned C++ type of an integer type's width.
template <typename Body>
void with_unsigned(Decoder& decoder, Type type, const Body& body) {
  if (!type.is_integer() || type.bits < 16) decoder.refuse("the type is not supported");
  if (type.bits == 16) return body(uint16_t{});
  return type.bits == 32 ? body(uint32_t{}) : body(uint64_t{});
}

/// The same, but signed if the type is.
template <typename Body>
void with_integer(Decoder& decoder, Type type, const Body& body) {
  with_unsigned(decoder, type, [&]<typename T>(T) {
    return type.is_signed() ? body(std::make_signed_t<T>{}) : body(T{});
  });
}

}  // namespace anyshape::ptx
