// The simplification rules for min, max, broadcast and select, whose value is one of their
// operands.

#include <algorithm>

#include "sym/expr.h"
#include "sym/prove.h"

namespace anyshape::sym {
namespace {

// Compares ranges first, so that sentinels near the limits of int64_t cannot overflow.
bool at_most(const Expr& a, const Expr& b) { return less_equal(a, b) == Answer::yes; }

Expr commutative(AtomKind kind, const Expr& a, const Expr& b) {
  if (compare(a, b) > 0) return commutative(kind, b, a);
  return Expr(make_atom(kind, {a, b}));
}

}  // namespace

Expr min(const Expr& a, const Expr& b) {
  if (at_most(a, b)) return a;
  if (at_most(b, a)) return b;
  return commutative(AtomKind::min, a, b);
}

Expr max(const Expr& a, const Expr& b) {
  if (at_most(b, a)) return a;
  if (at_most(a, b)) return b;
  return commutative(AtomKind::max, a, b);
}

Expr broadcast(const Expr& a, const Expr& b) {
  std::vector<Expr> parts;
  for (const Expr& side : {a, b}) {
    const AtomNode* atom = side.atom();
    if (atom != nullptr && atom->kind == AtomKind::broadcast) {
      parts.insert(parts.end(), atom->operands.begin(), atom->operands.end());
    } else if (!(side == 1)) {
      parts.push_back(side);
    }
  }
  if (parts.empty()) return 1;
  // In this order a constant comes last, and is preferred.
  std::sort(parts.begin(), parts.end(), ExprOrder());
  parts.erase(std::unique(parts.begin(), parts.end()), parts.end());
  for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
    if (equal(*part, 1) == Answer::no) return *part;
  }
  if (parts.size() == 1) return parts[0];
  return Expr(make_atom(AtomKind::broadcast, std::move(parts)));
}

Expr select(const Expr& condition, const Expr& then, const Expr& otherwise) {
  if (then == otherwise) return then;
  const Answer answer = holds(condition);
  if (answer != Answer::unknown) return answer == Answer::yes ? then : otherwise;
  return Expr(make_atom(AtomKind::select, {condition, then, otherwise}));
}

}  // namespace anyshape::sym
