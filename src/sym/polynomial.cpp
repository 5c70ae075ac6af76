#include "sym/polynomial.h"

#include <algorithm>
#include <iterator>

#include "sym/range.h"

namespace anyshape::sym {
namespace {

bool before(const Atom& a, const Atom& b) { return compare(a, b) < 0; }

std::optional<Term> divide_terms(const Term& dividend, const Term& divisor) {
  if (floor_remainder(dividend.coefficient, divisor.coefficient) != 0 ||
      !std::includes(dividend.factors.begin(), dividend.factors.end(), divisor.factors.begin(),
                     divisor.factors.end(), before)) {
    return std::nullopt;
  }
  Term quotient{floor_quotient(dividend.coefficient, divisor.coefficient), {}};
  std::set_difference(dividend.factors.begin(), dividend.factors.end(), divisor.factors.begin(),
                      divisor.factors.end(), std::back_inserter(quotient.factors), before);
  return quotient;
}

}  // namespace

Division divide(const Expr& dividend, const Expr& divisor) {
  const Term leading = divisor.is_constant() ? Term{divisor.offset(), {}} : divisor.terms()[0];
  Division result{0, dividend};
  for (;;) {
    std::vector<Term> steps;
    for (const Term& term : result.remainder.terms()) {
      if (auto step = divide_terms(term, leading)) steps.push_back(std::move(*step));
    }
    if (steps.empty()) break;
    // If the divisor is a sum, subtracting one multiple changes the later terms, so take one at a
    // time.
    if (divisor.terms().size() > 1 || (!divisor.is_constant() && divisor.offset() != 0)) {
      steps.resize(1);
    }
    const Expr step(std::move(steps), 0);
    result.quotient += step;
    result.remainder = result.remainder - step * divisor;
  }
  if (divisor.is_constant()) {
    const int64_t step = floor_quotient(result.remainder.offset(), divisor.offset());
    result.quotient += step;
    result.remainder = result.remainder - step * divisor;
  }
  return result;
}

std::optional<Linear> linear_in(const Expr& expr, const Atom& atom) {
  const auto is_it = [&](const Atom& factor) {
    return factor->hash == atom->hash && compare(factor, atom) == 0;
  };
  std::vector<Term> with;
  std::vector<Term> without;
  without.reserve(expr.terms().size());
  for (Term term : expr.terms()) {
    const auto count = std::erase_if(term.factors, is_it);
    if (count > 1) return std::nullopt;
    (count == 1 ? with : without).push_back(std::move(term));
  }
  return Linear{Expr(std::move(with), 0), Expr(std::move(without), expr.offset())};
}

std::vector<Atom> atoms_of(const Expr& expr) {
  std::vector<Atom> atoms;
  atoms.reserve(expr.terms().size());
  for (const Term& term : expr.terms()) {
    for (const Atom& factor : term.factors) {
      const auto place = std::lower_bound(atoms.begin(), atoms.end(), factor, before);
      if (place == atoms.end() || before(factor, *place)) atoms.insert(place, factor);
    }
  }
  return atoms;
}

}  // namespace anyshape::sym
