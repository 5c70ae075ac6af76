#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sym/expr.h"

namespace anyshape::language {

/// The axes of a definition, over which its indices range.
class Domain {
 public:
  /// Gives the index symbol of an axis with `length` iterations, or with none if that is negative.
  sym::Expr add_axis(const std::string& name, const sym::Expr& length);

  /// Bounds inference: a lower bound on `expr` in terms of the sizes, given that no axis is empty.
  /// It is exact for an affine `expr`. Gives nothing if `expr` is beyond this analysis.
  std::optional<sym::Expr> least(const sym::Expr& expr) const;

  /// A condition on the sizes: that `condition` holds, or else an axis is empty.
  sym::Expr unless_empty(const sym::Expr& condition) const;

 private:
  bool varies(const sym::Expr& expr) const;
  std::optional<sym::Expr> bound(const sym::Expr& expr, bool upper) const;
  std::optional<sym::Expr> bound(const sym::AtomNode& atom, bool upper) const;

  sym::Substitution lengths_;
};

/// `length`, or 0 where that is negative.
sym::Expr extent_of(const sym::Expr& length);

/// All the divisors that occur in `expr`.
std::vector<sym::Expr> divisors_in(const sym::Expr& expr);

}  // namespace anyshape::language
