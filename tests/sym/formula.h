#pragma once

#include <functional>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "sym/expr.h"

namespace anyshape::sym::testing {

/// An expression twice over: as the simplifier leaves it, and as it was written, with a meaning
/// that owes nothing to src/sym.
struct Formula {
  /// Nothing where it divides by zero, broadcasts what cannot be, or indexes an empty axis.
  using Meaning = std::function<std::optional<int64_t>(const Values&)>;

  Formula(int64_t value);  // NOLINT(google-explicit-constructor)
  Formula(Expr simplified, std::string written, Meaning meaning);

  Expr simplified;
  std::string written;
  Meaning meaning;
};

Formula operator+(const Formula& a, const Formula& b);
Formula operator-(const Formula& a, const Formula& b);
Formula operator-(const Formula& a);
Formula operator*(const Formula& a, const Formula& b);
/// These floor.
Formula operator/(const Formula& a, const Formula& b);
Formula operator%(const Formula& a, const Formula& b);
Formula ceil_div(const Formula& a, const Formula& b);
Formula round_up(const Formula& a, const Formula& b);
Formula min(const Formula& a, const Formula& b);
Formula max(const Formula& a, const Formula& b);
Formula broadcast(const Formula& a, const Formula& b);
Formula select(const Formula& condition, const Formula& then, const Formula& otherwise);
Formula recombined(const Formula& a);
Formula substituted(const Formula& a, const Formula& symbol, const Formula& replacement);

Formula variable(const Expr& symbol);

/// The symbols that `samples` gives values to.
struct Symbols {
  Formula x = variable(symbol("x", Range{}));  ///< Of any sign.
  Formula y = variable(symbol("y", Range{}));
  Formula n = variable(symbol("n"));  ///< Sizes.
  Formula m = variable(symbol("m"));
  Formula p = variable(symbol("p", {1, Range::highest}));
  Formula q = variable(symbol("q", {1, Range::highest}));
  Formula k = variable(symbol("k", {-3, 4}));
  Formula i = variable(index("i", n.simplified));
  Formula j = variable(index("j", 4));

  std::vector<Formula> all() const { return {x, y, n, m, p, q, k, i, j}; }
  std::vector<Expr> exprs() const;
};

/// Seeded values, rich in 0, 1 and −1. Where n is 0, i has none.
const std::vector<Values>& samples();

/// Most operands are sums of multiples, like indices, so that rules get to fire.
Formula random_formula(std::mt19937& random, int depth);

/// Empty if the simplified form has the written one's value, within its range, for the first
/// `count` samples at which that has one. Otherwise a counterexample.
std::string disagreement(const Formula& formula, size_t count);

std::string to_string(const Values& values);

}  // namespace anyshape::sym::testing
