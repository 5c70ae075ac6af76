#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace anyshape::sym {

struct AtomNode;
struct Polynomial;
struct Term;
using Atom = std::shared_ptr<const AtomNode>;

/// Inclusive bounds. The limits of int64_t stand for "unbounded".
struct Range {
  static constexpr int64_t lowest = std::numeric_limits<int64_t>::min();
  static constexpr int64_t highest = std::numeric_limits<int64_t>::max();
  int64_t min = lowest;
  int64_t max = highest;
  bool operator==(const Range&) const = default;
};

/// An immutable symbolic integer: a polynomial with integer coefficients over atoms, always in
/// normal form. `==` compares forms; `equal` in sym/prove.h compares values. A coefficient that
/// overflows throws an `invalid_model` error.
class Expr {
 public:
  Expr(int64_t value = 0) : offset_(value) {}  // NOLINT(google-explicit-constructor)
  /// Sorts and combines `terms`. An atom is taken as it is, without simplification.
  Expr(std::vector<Term> terms, int64_t offset);
  explicit Expr(Atom atom);

  /// The terms other than the constant one, in canonical order.
  std::span<const Term> terms() const;
  int64_t offset() const { return offset_; }
  /// The same terms, which are shared, with another constant one.
  Expr with_offset(int64_t offset) const;

  bool is_constant() const { return polynomial_ == nullptr; }
  std::optional<int64_t> constant() const;
  /// The atom that this expression is, or null.
  const AtomNode* atom() const;
  bool is_symbol() const;
  /// The name of the symbol that this expression is.
  const std::string& name() const;

  Range range() const;
  uint64_t hash() const;

  friend bool operator==(const Expr& a, const Expr& b);
  /// An arbitrary order that is the same in every process: negative, zero or positive.
  friend int compare(const Expr& a, const Expr& b);

 private:
  std::shared_ptr<const Polynomial> polynomial_;
  int64_t offset_ = 0;
};

struct ExprOrder {
  bool operator()(const Expr& a, const Expr& b) const { return compare(a, b) < 0; }
};

enum class AtomKind { symbol, floor_div, mod, min, max, broadcast, select };

struct AtomNode {
  AtomKind kind = AtomKind::symbol;
  std::string name;  ///< A symbol's.
  /// As given to the function that makes this kind of atom. An index symbol holds its extent.
  std::vector<Expr> operands;
  Range range;
  uint64_t hash = 0;
};

/// coefficient × the product of `factors`, which are sorted and may repeat.
struct Term {
  int64_t coefficient = 1;
  std::vector<Atom> factors;
};

int compare(const Atom& a, const Atom& b);
/// An atom other than a symbol, as it is given, without simplification.
Atom make_atom(AtomKind kind, std::vector<Expr> operands);

/// A name matches [A-Za-z_][A-Za-z0-9_.]*. By default a symbol is a size: at least 0. A range of
/// one value gives that constant.
Expr symbol(std::string name, Range range = {0, Range::highest});
/// A symbol that runs from 0 to `extent` − 1. An extent of 1 gives the constant 0.
Expr index(std::string name, const Expr& extent);

Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator-(const Expr& a);
Expr operator*(const Expr& a, const Expr& b);
inline Expr& operator+=(Expr& a, const Expr& b) { return a = a + b; }
inline Expr& operator*=(Expr& a, const Expr& b) { return a = a * b; }
Expr product(std::span<const Expr> factors);

/// These round towards minus infinity, and take the divisor to be nonzero.
Expr floor_div(const Expr& dividend, const Expr& divisor);
Expr mod(const Expr& dividend, const Expr& divisor);
/// For a positive divisor.
Expr ceil_div(const Expr& dividend, const Expr& divisor);
Expr round_up(const Expr& value, const Expr& multiple);
/// The quotient, if the division of the polynomials leaves nothing.
std::optional<Expr> exact_div(const Expr& dividend, const Expr& divisor);

Expr min(const Expr& a, const Expr& b);
Expr max(const Expr& a, const Expr& b);
/// The extent that `a` and `b` broadcast to, given that they are equal or that one is 1.
Expr broadcast(const Expr& a, const Expr& b);
/// `condition` ≥ 0 ? `then` : `otherwise`. Conditions have this form everywhere.
Expr select(const Expr& condition, const Expr& then, const Expr& otherwise);

/// Applies (x / d) × d + x % d = x wherever that shortens `expr`.
Expr recombine(const Expr& expr);

/// Builds `expr` again, simplified, with each atom for which `replace` gives a value replaced. Goes
/// from the outside in, and not into replacements or the extents of index symbols.
Expr replace_atoms(const Expr& expr,
                   const std::function<std::optional<Expr>(const Atom&)>& replace);

/// Replaces symbols by name, all at once, and recombines.
using Substitution = std::map<std::string, Expr, std::less<>>;
Expr substitute(const Expr& expr, const Substitution& substitution);

/// Calls `visit` for each occurrence of a symbol, but not for those in an index symbol's extent.
void for_each_symbol(const Expr& expr, const std::function<void(const Atom&)>& visit);
bool depends_on(const Expr& expr, std::string_view name);

/// c such that `expr` = c × `name` + rest, where neither c nor the rest depends on `name`.
std::optional<Expr> stride_of(const Expr& expr, std::string_view name);

/// Throws an `invalid_input` error on overflow or division by zero. Only the chosen side of a
/// select is evaluated.
using Values = std::map<std::string, int64_t, std::less<>>;
int64_t evaluate(const Expr& expr, const Values& values);

}  // namespace anyshape::sym
