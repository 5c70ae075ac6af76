#include "sym/range.h"

#include <algorithm>

namespace anyshape::sym {
namespace {

constexpr int64_t lowest = Range::lowest;
constexpr int64_t highest = Range::highest;

bool is_unbounded(int64_t bound) { return bound == lowest || bound == highest; }

// A lower bound that saturates upwards must not become the sentinel for "unbounded", nor an upper
// bound that saturates downwards.
Range normalised(int64_t min, int64_t max) {
  return {std::min(min, highest - 1), std::max(max, lowest + 1)};
}

int64_t saturating_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (!__builtin_add_overflow(a, b, &sum)) return sum;
  return a < 0 ? lowest : highest;
}

int64_t saturating_multiply(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  int64_t result = 0;
  if (!is_unbounded(a) && !is_unbounded(b) && !__builtin_mul_overflow(a, b, &result)) return result;
  return (a < 0) == (b < 0) ? highest : lowest;
}

Range quotient_range(Range dividend, Range divisor) {
  if (divisor.min < 0) return {};
  const int64_t least = std::max<int64_t>(divisor.min, 1);
  const int64_t most = std::max<int64_t>(divisor.max, 1);
  Range result;
  if (dividend.min != lowest) {
    result.min = floor_quotient(dividend.min, dividend.min < 0 ? least : most);
  }
  if (dividend.max != highest) {
    result.max = floor_quotient(dividend.max, dividend.max < 0 ? most : least);
  }
  return result;
}

Range remainder_range(Range dividend, Range divisor) {
  if (divisor.min < 0) return {divisor.min, std::max<int64_t>(divisor.max, 0)};
  int64_t most = divisor.max == highest ? highest : std::max<int64_t>(divisor.max - 1, 0);
  if (dividend.min >= 0) most = std::min(most, dividend.max);
  return {0, most};
}

Range hull(Range a, Range b) { return {std::min(a.min, b.min), std::max(a.max, b.max)}; }

}  // namespace

Range operator+(Range a, Range b) {
  return normalised(a.min == lowest || b.min == lowest ? lowest : saturating_add(a.min, b.min),
                    a.max == highest || b.max == highest ? highest : saturating_add(a.max, b.max));
}

Range operator*(Range a, Range b) {
  const auto [least, most] =
      std::minmax({saturating_multiply(a.min, b.min), saturating_multiply(a.min, b.max),
                   saturating_multiply(a.max, b.min), saturating_multiply(a.max, b.max)});
  return normalised(least, most);
}

Range range_of(AtomKind kind, std::span<const Expr> operands) {
  const Range a = operands[0].range();
  const Range b = operands[1].range();
  switch (kind) {
    case AtomKind::floor_div:
      return quotient_range(a, b);
    case AtomKind::mod:
      return remainder_range(a, b);
    case AtomKind::min:
      return {std::min(a.min, b.min), std::min(a.max, b.max)};
    case AtomKind::max:
      return {std::max(a.min, b.min), std::max(a.max, b.max)};
    case AtomKind::select:
      return hull(b, operands[2].range());
    case AtomKind::broadcast: {
      Range result = a;
      for (const Expr& operand : operands) result = hull(result, operand.range());
      return result;
    }
    case AtomKind::symbol:
      break;
  }
  internal_error("a symbol's range does not come from operands");
}

int64_t checked_add(int64_t a, int64_t b, ErrorCode code) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) fail(code, "a size overflows: {} + {}", a, b);
  return sum;
}

int64_t checked_multiply(int64_t a, int64_t b, ErrorCode code) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) fail(code, "a size overflows: {} * {}", a, b);
  return result;
}

int64_t floor_quotient(int64_t a, int64_t b, ErrorCode code) {
  if (b == 0) fail(code, "a size is divided by zero");
  if (b == -1) return checked_multiply(a, -1, code);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

int64_t floor_remainder(int64_t a, int64_t b, ErrorCode code) {
  if (b == 0) fail(code, "a size is divided by zero");
  if (b == -1) return 0;
  const int64_t remainder = a % b;
  return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

}  // namespace anyshape::sym
