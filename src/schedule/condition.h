#pragma once

#include "sym/expr.h"

namespace anyshape::schedule {

/// A condition on the sizes of a run. By default it always holds.
class Condition {
 public:
  Condition() = default;
  static Condition never() { return Condition(-1); }
  static Condition at_most(const sym::Expr& value, const sym::Expr& most) {
    return Condition(most - value);
  }
  static Condition at_least(const sym::Expr& value, const sym::Expr& least) {
    return Condition(value - least);
  }

  Condition operator!() const { return Condition(-1 - margin_); }
  friend Condition operator&&(const Condition& a, const Condition& b);

  /// Whether that can be proved for all sizes.
  bool is_always() const;
  bool is_never() const;

  /// The form that Plans and `sym::select` take: an integer that is ≥ 0 where the condition holds.
  const sym::Expr& margin() const { return margin_; }

 private:
  explicit Condition(sym::Expr margin) : margin_(std::move(margin)) {}

  sym::Expr margin_;
};

}  // namespace anyshape::schedule
