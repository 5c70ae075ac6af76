#include "sym/prove.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/per_thread.h"
#include "sym/polynomial.h"

namespace anyshape::sym {
namespace {

/// Shows `expr` ≥ 0 by replacing one atom at a time with the bound that makes `expr` least.
class Prover {
 public:
  bool prove(const Expr& expr) {
    const Range range = expr.range();
    if (range.min >= 0) return true;
    if (range.max < 0) return false;
    std::vector<Atom> atoms = atoms_of(expr);
    // Outer atoms are replaced first, since their bounds are made of the inner ones.
    std::stable_sort(atoms.begin(), atoms.end(),
                     [](const Atom& a, const Atom& b) { return depth(a) > depth(b); });
    for (const Atom& atom : atoms) {
      if (--steps_left_ < 0) return false;
      const auto linear = linear_in(expr, atom);
      if (linear && eliminate(*atom, linear->coefficient, linear->rest)) return true;
    }
    return false;
  }

 private:
  static int depth(const Atom& atom) {
    int deepest = atom->operands.empty() ? 0 : 1;
    for (const Expr& operand : atom->operands) {
      for (const Term& term : operand.terms()) {
        for (const Atom& factor : term.factors) deepest = std::max(deepest, 1 + depth(factor));
      }
    }
    return deepest;
  }

  bool eliminate(const AtomNode& atom, const Expr& coefficient, const Expr& rest) {
    const auto with = [&](const Expr& value) { return prove(coefficient * value + rest); };
    const std::vector<Expr>& operands = atom.operands;
    const bool rising = coefficient.range().min >= 0;
    const bool falling = coefficient.range().max <= 0;
    switch (atom.kind) {
      case AtomKind::symbol:
        if (falling && !operands.empty() && with(operands[0] - 1)) return true;
        break;
      case AtomKind::min:
      case AtomKind::max:
        if (atom.kind == AtomKind::min ? falling : rising) {
          return with(operands[0]) || with(operands[1]);
        }
        return with(operands[0]) && with(operands[1]);
      case AtomKind::select:
        return with(operands[1]) && with(operands[2]);
      case AtomKind::broadcast:
        return std::all_of(operands.begin(), operands.end(), with);
      case AtomKind::mod:
        if (falling && operands[1].range().min >= 0) {
          if (with(operands[1] - 1)) return true;
          if (operands[0].range().min >= 0 && with(operands[0])) return true;
        }
        break;
      case AtomKind::floor_div:
        if (operands[1].range().min >= 0 && (rising || falling)) {
          // x − d < d × (x / d) ≤ x, and an integer above −1 is at least 0.
          const Expr& divisor = operands[1];
          const Expr scaled = rising ? operands[0] - divisor + 1 : operands[0];
          if (prove(coefficient * scaled + divisor * rest + divisor - 1)) return true;
        }
        break;
    }
    // Ranges alone miss a bound that cancels against another term, as in n × s − s for n ≥ 1.
    if (coefficient.is_constant()) return false;
    if (atom.range.min != Range::lowest && (rising || prove(coefficient))) {
      return with(atom.range.min);
    }
    return falling && atom.range.max != Range::highest && with(atom.range.max);
  }

  int steps_left_ = 48;
};

// The iterations of an unrolled loop, and the versions of a tail, ask the same questions again and
// again. So each thread remembers its latest answers, in a table of a fixed size.
bool proves(const Expr& expr) {
  const Range range = expr.range();
  if (range.min >= 0 || range.max < 0) return range.min >= 0;
  struct Verdict {
    Expr expr;
    bool is_proved = true;
  };
  constexpr size_t slots = 1024;
  auto& verdicts = os::per_thread<std::vector<Verdict>>();
  verdicts.resize(slots);
  Verdict& verdict = verdicts[expr.hash() % slots];
  if (verdict.expr != expr) verdict = {expr, Prover().prove(expr)};
  return verdict.is_proved;
}

// Whether `greater` − `lesser` ≥ `margin`, which is 0 or 1.
bool proves_gap(const Expr& lesser, const Expr& greater, int64_t margin) {
  const Range low = lesser.range();
  const Range high = greater.range();
  // Every value is an int64_t, so here even an unbounded range ends at its limit.
  if (margin == 0 ? low.max <= high.min : low.max < high.min) return true;
  try {
    return proves(greater - lesser - margin);
  } catch (const Error&) {
    return false;  // A coefficient overflowed.
  }
}

}  // namespace

bool proves_nonnegative(const Expr& expr) { return proves_gap(0, expr, 0); }

Answer holds(const Expr& condition) { return less_equal(0, condition); }

Answer less_equal(const Expr& a, const Expr& b) {
  if (proves_gap(a, b, 0)) return Answer::yes;
  return proves_gap(b, a, 1) ? Answer::no : Answer::unknown;
}

Answer less(const Expr& a, const Expr& b) {
  if (proves_gap(a, b, 1)) return Answer::yes;
  return proves_gap(b, a, 0) ? Answer::no : Answer::unknown;
}

Answer equal(const Expr& a, const Expr& b) {
  if (a == b) return Answer::yes;
  if (proves_gap(a, b, 1) || proves_gap(b, a, 1)) return Answer::no;
  return proves_gap(a, b, 0) && proves_gap(b, a, 0) ? Answer::yes : Answer::unknown;
}

}  // namespace anyshape::sym
