#include <algorithm>
#include <limits>

#include "kernel/workgroup.h"

namespace anyshape::kernel {
namespace {

using sym::AtomKind;
using sym::Expr;

struct Interval {
  Expr least;
  Expr most;
};

Interval within_32_bits(sym::Range range) {
  using Limits = std::numeric_limits<int32_t>;
  return {std::max<int64_t>(range.min, Limits::min()), std::min<int64_t>(range.max, Limits::max())};
}

/// Interval analysis. Its bounds use only the kernel's scalars, and cannot divide by zero.
class Bounds {
 public:
  void define(const Expr& variable, Interval values) {
    variables_[variable.name()] = std::move(values);
  }

  Expr most(const Expr& expr) const {
    Expr sum = expr.offset();
    for (const sym::Term& term : expr.terms()) {
      // Each side of a min or max may cancel against the other terms, as in min(i + 8, n) − i.
      const sym::AtomNode& first = *term.factors[0];
      if (term.factors.size() == 1 &&
          (first.kind == AtomKind::min || first.kind == AtomKind::max)) {
        const Expr rest = expr - Expr({term}, 0);
        const Expr a = most(rest + term.coefficient * first.operands[0]);
        const Expr b = most(rest + term.coefficient * first.operands[1]);
        return (first.kind == AtomKind::min) == (term.coefficient > 0) ? sym::min(a, b)
                                                                       : sym::max(a, b);
      }
      Interval product{1, 1};
      for (const sym::Atom& factor : term.factors) product = times(product, of(factor));
      sum += term.coefficient * (term.coefficient > 0 ? product.most : product.least);
    }
    return sum;
  }

 private:
  static Interval times(const Interval& a, const Interval& b) {
    if (a.least.range().min >= 0 && b.least.range().min >= 0) {
      return {a.least * b.least, a.most * b.most};
    }
    Interval result{a.least * b.least, a.least * b.least};
    for (const Expr& corner : {a.least * b.most, a.most * b.least, a.most * b.most}) {
      result = {sym::min(result.least, corner), sym::max(result.most, corner)};
    }
    return result;
  }

  Interval of(const Expr& expr) const { return {-most(-expr), most(expr)}; }

  Interval of(const sym::Atom& atom) const {
    if (atom->kind == AtomKind::symbol) {
      const auto found = variables_.find(atom->name);
      return found == variables_.end() ? Interval{Expr(atom), Expr(atom)} : found->second;
    }
    if (atom->kind == AtomKind::min || atom->kind == AtomKind::max) return of(Expr(atom));
    const Interval a = of(atom->operands[atom->kind == AtomKind::select ? 2 : 0]);
    const Interval b = of(atom->operands[1]);
    if (atom->kind == AtomKind::select)
      return {sym::min(a.least, b.least), sym::max(a.most, b.most)};
    if (atom->kind == AtomKind::broadcast || atom->operands[1].range().min < 0) {
      return within_32_bits(atom->range);
    }
    const Expr small = sym::max(b.least, 1);
    const Expr large = sym::max(b.most, 1);
    if (atom->kind == AtomKind::mod) return {0, large - 1};
    return {sym::min(sym::floor_div(a.least, small), sym::floor_div(a.least, large)),
            sym::max(sym::floor_div(a.most, small), sym::floor_div(a.most, large))};
  }

  std::map<std::string, Interval> variables_;
};

struct Count {
  Expr iterations;
  /// The count when every thread is masked off, which is one iteration for each loop.
  int64_t idle_iterations = 0;
};

Count count(const Block& block, Bounds bounds, sym::Substitution lets) {
  Count total;
  const auto add = [&](const Count& part) {
    total = {total.iterations + part.iterations, total.idle_iterations + part.idle_iterations};
  };
  for (const Statement& statement : block) {
    if (statement.kind == StatementKind::let && statement.stored) {
      bounds.define(statement.variable, within_32_bits(statement.variable.range()));
      lets.erase(statement.variable.name());
    } else if (statement.kind == StatementKind::let) {
      const Expr value = sym::substitute(statement.value, lets);
      lets[statement.variable.name()] = value;
    } else if (statement.kind == StatementKind::branch) {
      add(count(statement.body, bounds, lets));
      add(count(statement.otherwise, bounds, lets));
    } else if (statement.kind == StatementKind::loop && statement.loop != LoopKind::vector) {
      const Expr extent = sym::max(bounds.most(sym::substitute(statement.value, lets)), 0);
      Bounds inner = bounds;
      inner.define(statement.variable, {0, sym::max(extent - 1, 0)});
      const Count body = count(statement.body, inner, lets);
      if (statement.loop == LoopKind::serial) {
        add({extent * (body.iterations + 1) + body.idle_iterations + 1, body.idle_iterations + 1});
      } else if (statement.loop == LoopKind::unrolled) {
        add({extent * body.iterations, extent.offset() * body.idle_iterations});
      } else {
        add(body);
      }
    }
  }
  return total;
}

}  // namespace

Expr most_iterations(const Kernel& kernel) {
  Bounds bounds;
  bounds.define(subgroup_count(), {1, most_subgroups(kernel)});
  bounds.define(subgroup_index(), {0, most_subgroups(kernel) - 1});
  bounds.define(is_elected(), {0, 1});
  return count(kernel.body, bounds, {}).iterations;
}

}  // namespace anyshape::kernel
