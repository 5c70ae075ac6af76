// The rules for floor division and modulo.

#include <algorithm>
#include <numeric>

#include "sym/expr.h"
#include "sym/polynomial.h"
#include "sym/prove.h"
#include "sym/range.h"

namespace anyshape::sym {
namespace {

// Takes the multiples of the divisor out of the dividend. With a symbolic divisor that is done only
// if the remainder is provably not negative; otherwise more bounds would be lost than gained.
Division take_multiples(const Expr& dividend, const Expr& divisor) {
  Division division = divide(dividend, divisor);
  if (divisor.is_constant() || division.quotient == 0 || proves_nonnegative(division.remainder)) {
    return division;
  }
  return {0, dividend};
}

// The quotient, where it is the same for all values.
std::optional<int64_t> fixed_quotient(const Expr& dividend, const Expr& divisor) {
  const Range range = dividend.range();
  if (divisor.is_constant() && range.min != Range::lowest && range.max != Range::highest) {
    const int64_t least = floor_quotient(range.min, divisor.offset());
    if (least == floor_quotient(range.max, divisor.offset())) return least;
  }
  if (proves_nonnegative(dividend) && proves_nonnegative(divisor - dividend - 1)) return 0;
  return std::nullopt;
}

// dividend = factor × high + low and divisor = factor × rest, with 0 ≤ low < factor.
struct Digits {
  Expr factor;
  Expr high;
  Expr low;
  Expr rest;
};

std::optional<Digits> split_digits(const Expr& dividend, const Expr& divisor) {
  int64_t content = divisor.offset();
  for (const Term& term : divisor.terms()) content = std::gcd(content, term.coefficient);
  std::vector<Expr> factors;
  for (const Term& term : dividend.terms()) {
    const int64_t common = std::gcd(content, term.coefficient);
    if (common > 1) factors.emplace_back(common);
  }
  std::sort(factors.begin(), factors.end(),
            [](const Expr& a, const Expr& b) { return a.offset() > b.offset(); });
  factors.erase(std::unique(factors.begin(), factors.end()), factors.end());
  for (const Atom& atom : atoms_of(divisor)) {
    if (atom->range.min >= 0 && !(Expr(atom) == divisor)) factors.emplace_back(atom);
  }
  for (const Expr& factor : factors) {
    const auto rest = exact_div(divisor, factor);
    if (!rest) continue;
    const auto [high, low] = divide(dividend, factor);
    if (high.is_constant()) continue;
    // Under a negative divisor, a low digit can change the quotient.
    if (low == 0 || (proves_nonnegative(low) && proves_nonnegative(factor - low - 1) &&
                     proves_nonnegative(*rest))) {
      return Digits{factor, high, low, *rest};
    }
  }
  return std::nullopt;
}

size_t weight(const Expr& expr) {
  size_t total = 0;
  for (const Term& term : expr.terms()) {
    for (const Atom& factor : term.factors) {
      ++total;
      if (factor->kind == AtomKind::symbol) continue;
      for (const Expr& operand : factor->operands) total += 1 + weight(operand);
    }
  }
  return total;
}

}  // namespace

std::optional<Expr> exact_div(const Expr& dividend, const Expr& divisor) {
  if (divisor == 0) return std::nullopt;
  Division division = divide(dividend, divisor);
  if (division.remainder == 0) return std::move(division.quotient);
  return std::nullopt;
}

Expr floor_div(const Expr& dividend, const Expr& divisor) {
  if (divisor == 1) return dividend;
  if (divisor.is_constant() && divisor.offset() < 0) return floor_div(-dividend, -divisor);
  const auto [quotient, remainder] = take_multiples(dividend, divisor);
  if (remainder == 0) return quotient;
  if (const auto fixed = fixed_quotient(remainder, divisor)) return quotient + *fixed;
  if (const auto digits = split_digits(remainder, divisor)) {
    return quotient + floor_div(digits->high, digits->rest);
  }
  // (x / a + k) / b = (x + k × a) / (a × b), for positive constants.
  const Expr variable = remainder - remainder.offset();
  const AtomNode* inner = variable.atom();
  if (inner != nullptr && inner->kind == AtomKind::floor_div && divisor.is_constant() &&
      inner->operands[1].is_constant()) {
    const Expr& first = inner->operands[1];
    return quotient + floor_div(inner->operands[0] + remainder.offset() * first, first * divisor);
  }
  return quotient + Expr(make_atom(AtomKind::floor_div, {remainder, divisor}));
}

Expr mod(const Expr& dividend, const Expr& divisor) {
  if (divisor.is_constant() && divisor.offset() < 0) return -mod(-dividend, -divisor);
  const Expr remainder = take_multiples(dividend, divisor).remainder;
  if (remainder == 0) return 0;
  if (const auto fixed = fixed_quotient(remainder, divisor)) return remainder - *fixed * divisor;
  if (const auto digits = split_digits(remainder, divisor)) {
    return digits->factor * mod(digits->high, digits->rest) + digits->low;
  }
  // (x % (k × d)) % d = x % d.
  const AtomNode* inner = remainder.atom();
  if (inner != nullptr && inner->kind == AtomKind::mod && exact_div(inner->operands[1], divisor)) {
    return mod(inner->operands[0], divisor);
  }
  return Expr(make_atom(AtomKind::mod, {remainder, divisor}));
}

Expr ceil_div(const Expr& dividend, const Expr& divisor) {
  if (auto quotient = exact_div(dividend, divisor)) return *quotient;
  return floor_div(dividend + divisor - 1, divisor);
}

Expr round_up(const Expr& value, const Expr& multiple) {
  return ceil_div(value, multiple) * multiple;
}

Expr recombine(const Expr& expr) {
  if (expr.terms().size() < 2) return expr;
  for (const Atom& atom : atoms_of(expr)) {
    if (atom->kind != AtomKind::mod) continue;
    const auto linear = linear_in(expr, atom);
    if (!linear) continue;
    const Expr& dividend = atom->operands[0];
    const Expr& divisor = atom->operands[1];
    const Expr shorter =
        linear->rest + linear->coefficient * (dividend - divisor * floor_div(dividend, divisor));
    if (weight(shorter) < weight(expr)) return recombine(shorter);
  }
  return expr;
}

}  // namespace anyshape::sym
