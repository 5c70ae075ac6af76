#include "language/bounds.h"

#include "sym/prove.h"

namespace anyshape::language {

using sym::AtomKind;
using sym::Expr;

Expr extent_of(const Expr& length) {
  return sym::proves_nonnegative(length) ? length : sym::max(length, 0);
}

std::vector<Expr> divisors_in(const Expr& expr) {
  std::vector<Expr> divisors;
  sym::replace_atoms(expr, [&](const sym::Atom& atom) -> std::optional<Expr> {
    if (atom->kind == AtomKind::floor_div || atom->kind == AtomKind::mod) {
      divisors.push_back(atom->operands[1]);
    }
    return std::nullopt;
  });
  return divisors;
}

Expr Domain::add_axis(const std::string& name, const Expr& length) {
  lengths_[name] = length;
  return sym::index(name, extent_of(length));
}

bool Domain::varies(const Expr& expr) const {
  bool found = false;
  sym::for_each_symbol(
      expr, [&](const sym::Atom& symbol) { found = found || lengths_.contains(symbol->name); });
  return found;
}

std::optional<Expr> Domain::least(const Expr& expr) const { return bound(expr, false); }

Expr Domain::unless_empty(const Expr& condition) const {
  Expr result = condition;
  for (const auto& [name, length] : lengths_) result = sym::select(length - 1, result, 0);
  return result;
}

std::optional<Expr> Domain::bound(const Expr& expr, bool upper) const {
  Expr sum = expr.offset();
  for (const sym::Term& term : expr.terms()) {
    const bool wants_upper = upper == (term.coefficient > 0);
    Expr product = term.coefficient;
    int varying = 0;
    int of_unknown_sign = 0;
    bool only_varying_is_unknown = true;
    for (const sym::Atom& factor : term.factors) {
      const bool moves = varies(Expr(factor));
      const auto end = moves ? bound(*factor, wants_upper) : Expr(factor);
      if (!end) return std::nullopt;
      product *= moves && factor->range.min >= 0 && !wants_upper ? extent_of(*end) : *end;
      varying += moves ? 1 : 0;
      if (factor->range.min >= 0) continue;
      ++of_unknown_sign;
      only_varying_is_unknown = only_varying_is_unknown && moves;
    }
    // A product is monotonic in one factor only where the others are not negative.
    const bool is_monotonic =
        varying == 0 || of_unknown_sign == 0 || (varying == 1 && only_varying_is_unknown);
    if (!is_monotonic) return std::nullopt;
    sum += product;
  }
  return sum;
}

// Assumes that divisors are positive, which the caller has required.
std::optional<Expr> Domain::bound(const sym::AtomNode& atom, bool upper) const {
  if (atom.kind == AtomKind::symbol) return upper ? lengths_.at(atom.name) - 1 : 0;
  const auto first = bound(atom.operands[0], upper);
  const auto second = bound(atom.operands[1], upper);
  if (!second) return std::nullopt;
  if (atom.kind == AtomKind::mod) {
    if (!upper) return 0;
    return first && atom.operands[0].range().min >= 0 ? sym::min(*first, *second - 1) : *second - 1;
  }
  if (!first) return std::nullopt;
  if (atom.kind == AtomKind::min) return sym::min(*first, *second);
  if (atom.kind == AtomKind::max) return sym::max(*first, *second);
  if (atom.kind != AtomKind::floor_div || varies(atom.operands[1])) return std::nullopt;
  return sym::floor_div(*first, atom.operands[1]);
}

}  // namespace anyshape::language
