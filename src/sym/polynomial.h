#pragma once

#include <utility>

#include "sym/expr.h"

namespace anyshape::sym {

/// dividend = quotient × divisor + remainder, as polynomials.
struct Division {
  Expr quotient;
  Expr remainder;
};

/// Long division: no term of the remainder is a multiple of the divisor's leading term.
Division divide(const Expr& dividend, const Expr& divisor);

/// expr = coefficient × atom + rest, where the rest has no factor `atom`.
struct Linear {
  Expr coefficient;
  Expr rest;
};

/// Nothing if `atom` occurs squared.
std::optional<Linear> linear_in(const Expr& expr, const Atom& atom);

/// The distinct factors of the terms of `expr`.
std::vector<Atom> atoms_of(const Expr& expr);

}  // namespace anyshape::sym
