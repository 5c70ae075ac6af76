#include "sym/estimate.h"

#include <algorithm>
#include <cmath>

namespace anyshape::sym {
namespace {

constexpr int64_t middling_size = 256;

double estimate_atom(const AtomNode& atom) {
  if (atom.kind == AtomKind::symbol) {
    return static_cast<double>(std::max(atom.range.min, std::min(middling_size, atom.range.max)));
  }
  const double a = estimate(atom.operands[0]);
  const double b = estimate(atom.operands[1]);
  switch (atom.kind) {
    case AtomKind::floor_div:
      return b == 0 ? 0 : std::floor(a / b);
    case AtomKind::mod:
      return b == 0 ? 0 : a - b * std::floor(a / b);
    case AtomKind::min:
      return std::min(a, b);
    case AtomKind::select:
      return a >= 0 ? b : estimate(atom.operands[2]);
    default:
      return std::max(a, b);
  }
}

}  // namespace

double estimate(const Expr& expr) {
  auto sum = static_cast<double>(expr.offset());
  for (const Term& term : expr.terms()) {
    auto value = static_cast<double>(term.coefficient);
    for (const Atom& factor : term.factors) value *= estimate_atom(*factor);
    sum += value;
  }
  return sum;
}

}  // namespace anyshape::sym
