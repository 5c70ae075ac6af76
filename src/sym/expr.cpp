// The normal form of polynomials, and the ring operations on it.
//
// Expressions are reference-counted and compared by structure. They are not interned, because a
// global table would need a lock, and would grow for as long as a server compiles models.

#include "sym/expr.h"

#include <algorithm>
#include <functional>

#include "base/mix.h"
#include "sym/range.h"

namespace anyshape::sym {

struct Polynomial {
  std::vector<Term> terms;
  Range range;
  uint64_t hash = 0;
  /// The size of the expression as a tree, without sharing, since walks visit it as one.
  size_t atoms = 0;
  int depth = 0;
};

namespace {

// These bound the time and the stack of every walk. docs/limits.md states them.
constexpr size_t most_atoms = 20'000;
constexpr int deepest = 200;

void check_atoms(size_t count) {
  if (count <= most_atoms) return;
  fail(ErrorCode::unsupported,
       "the formula of a size has more parts than the limit of {}; fix the dimensions behind it "
       "with --fix-dim",
       most_atoms);
}

void check_depth(int depth) {
  if (depth <= deepest) return;
  fail(ErrorCode::unsupported,
       "the formula of a size nests deeper than the limit of {}; fix the dimensions behind it with "
       "--fix-dim",
       deepest);
}

template <typename T>
int three_way(const T& a, const T& b) {
  if (a == b) return 0;
  return a < b ? -1 : 1;
}

// Higher degrees first, then by factors: an order that multiplication preserves, as long division
// needs.
int compare_monomials(const std::vector<Atom>& a, const std::vector<Atom>& b) {
  if (a.size() != b.size()) return three_way(b.size(), a.size());
  for (size_t i = 0; i < a.size(); ++i) {
    if (const int order = compare(a[i], b[i])) return order;
  }
  return 0;
}

bool atom_before(const Atom& a, const Atom& b) { return compare(a, b) < 0; }

bool term_before(const Term& a, const Term& b) {
  return compare_monomials(a.factors, b.factors) < 0;
}

// `terms` are sorted, and not empty.
void combine_equal_terms(std::vector<Term>& terms) {
  auto kept = terms.begin();
  for (auto next = kept + 1; next != terms.end(); ++next) {
    if (!term_before(*kept, *next)) {
      kept->coefficient = checked_add(kept->coefficient, next->coefficient);
    } else if (++kept != next) {
      *kept = std::move(*next);
    }
  }
  terms.erase(kept + 1, terms.end());
}

// a + scale × b, by merging their sorted terms.
Expr add_multiple(const Expr& a, int64_t scale, const Expr& b) {
  const int64_t offset = checked_add(a.offset(), checked_multiply(scale, b.offset()));
  if (b.is_constant() || scale == 0) return a.with_offset(offset);
  if (a.is_constant() && scale == 1) return b.with_offset(offset);
  std::span<const Term> rest = a.terms();
  std::vector<Term> terms;
  terms.reserve(rest.size() + b.terms().size());
  for (const Term& term : b.terms()) {
    int64_t coefficient = checked_multiply(scale, term.coefficient);
    for (; !rest.empty(); rest = rest.subspan(1)) {
      const int order = compare_monomials(rest[0].factors, term.factors);
      if (order > 0) break;
      if (order < 0) terms.push_back(rest[0]);
      if (order == 0) coefficient = checked_add(coefficient, rest[0].coefficient);
    }
    if (coefficient != 0) terms.push_back({coefficient, term.factors});
  }
  terms.insert(terms.end(), rest.begin(), rest.end());
  return {std::move(terms), offset};
}

Atom finish(AtomNode node) {
  node.hash = mix(mix(static_cast<uint64_t>(node.kind), node.range.min), node.range.max);
  for (const char letter : node.name) node.hash = mix(node.hash, letter);
  for (const Expr& operand : node.operands) node.hash = mix(node.hash, operand.hash());
  return std::make_shared<const AtomNode>(std::move(node));
}

}  // namespace

Expr::Expr(std::vector<Term> terms, int64_t offset) : offset_(offset) {
  for (Term& term : terms) {
    if (term.factors.size() > 1) std::ranges::sort(term.factors, atom_before);
  }
  // Most lists are in order already, and have no two terms to combine.
  if (std::ranges::adjacent_find(terms, std::not_fn(term_before)) != terms.end()) {
    std::ranges::sort(terms, term_before);
    combine_equal_terms(terms);
  }
  if (!terms.empty() && terms.back().factors.empty()) {
    offset_ = checked_add(offset_, terms.back().coefficient);
    terms.pop_back();
  }
  std::erase_if(terms, [](const Term& term) { return term.coefficient == 0; });
  if (terms.empty()) return;
  Polynomial result{.terms = std::move(terms), .range = {0, 0}};
  for (const Term& term : result.terms) {
    Range range{term.coefficient, term.coefficient};
    result.hash = mix(result.hash, term.coefficient);
    for (const Atom& factor : term.factors) {
      range = range * factor->range;
      result.hash = mix(result.hash, factor->hash);
      ++result.atoms;
      for (const Expr& operand : factor->operands) {
        if (operand.is_constant()) continue;
        result.atoms += operand.polynomial_->atoms;
        result.depth = std::max(result.depth, operand.polynomial_->depth + 1);
      }
    }
    result.range = result.range + range;
  }
  check_atoms(result.atoms);
  check_depth(result.depth);
  polynomial_ = std::make_shared<const Polynomial>(std::move(result));
}

Expr::Expr(Atom atom) : Expr({Term{1, {std::move(atom)}}}, 0) {}

Expr Expr::with_offset(int64_t offset) const {
  Expr result = *this;
  result.offset_ = offset;
  return result;
}

std::span<const Term> Expr::terms() const {
  if (is_constant()) return {};
  return polynomial_->terms;
}

std::optional<int64_t> Expr::constant() const {
  if (is_constant()) return offset_;
  return std::nullopt;
}

const AtomNode* Expr::atom() const {
  if (offset_ != 0 || terms().size() != 1) return nullptr;
  const Term& term = terms()[0];
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors[0].get() : nullptr;
}

bool Expr::is_symbol() const { return atom() != nullptr && atom()->kind == AtomKind::symbol; }

const std::string& Expr::name() const {
  if (!is_symbol()) internal_error("only a symbol has a name");
  return atom()->name;
}

Range Expr::range() const {
  const Range offset{offset_, offset_};
  return is_constant() ? offset : polynomial_->range + offset;
}

uint64_t Expr::hash() const { return mix(is_constant() ? 0 : polynomial_->hash, offset_); }

bool operator==(const Expr& a, const Expr& b) {
  if (a.offset_ != b.offset_ || a.is_constant() != b.is_constant()) return false;
  return a.polynomial_ == b.polynomial_ ||
         (a.polynomial_->hash == b.polynomial_->hash && compare(a, b) == 0);
}

int compare(const Expr& a, const Expr& b) {
  if (a.polynomial_ != b.polynomial_) {
    const auto left = a.terms();
    const auto right = b.terms();
    for (size_t i = 0; i < std::min(left.size(), right.size()); ++i) {
      if (const int order = compare_monomials(left[i].factors, right[i].factors)) return order;
      if (const int order = three_way(right[i].coefficient, left[i].coefficient)) return order;
    }
    if (const int order = three_way(right.size(), left.size())) return order;
  }
  return three_way(a.offset_, b.offset_);
}

int compare(const Atom& a, const Atom& b) {
  if (a == b) return 0;
  if (const int order = three_way(a->kind, b->kind)) return order;
  if (const int order = a->name.compare(b->name)) return order;
  if (const int order = three_way(a->operands.size(), b->operands.size())) return order;
  for (size_t i = 0; i < a->operands.size(); ++i) {
    if (const int order = compare(a->operands[i], b->operands[i])) return order;
  }
  if (const int order = three_way(a->range.min, b->range.min)) return order;
  return three_way(a->range.max, b->range.max);
}

Atom make_atom(AtomKind kind, std::vector<Expr> operands) {
  const Range range = range_of(kind, operands);
  return finish({.kind = kind, .operands = std::move(operands), .range = range});
}

Expr symbol(std::string name, Range range) {
  if (range.min == range.max) return range.min;
  return Expr(finish({.name = std::move(name), .range = range}));
}

Expr index(std::string name, const Expr& extent) {
  const int64_t most = extent.range().max;
  if (most <= 1) return 0;
  const Range range{0, most == Range::highest ? most : most - 1};
  return Expr(finish({.name = std::move(name), .operands = {extent}, .range = range}));
}

Expr operator+(const Expr& a, const Expr& b) { return add_multiple(a, 1, b); }

Expr operator-(const Expr& a) { return add_multiple(0, -1, a); }

Expr operator-(const Expr& a, const Expr& b) { return add_multiple(a, -1, b); }

Expr operator*(const Expr& a, const Expr& b) {
  if (a.is_constant()) return add_multiple(0, a.offset(), b);
  if (b.is_constant()) return add_multiple(0, b.offset(), a);
  const int64_t offset = checked_multiply(a.offset(), b.offset());
  check_atoms(a.terms().size() * b.terms().size());
  std::vector<Term> terms;
  terms.reserve((a.terms().size() + 1) * (b.terms().size() + 1));
  for (const Term& left : a.terms()) {
    for (const Term& right : b.terms()) {
      Term term{checked_multiply(left.coefficient, right.coefficient), left.factors};
      term.factors.insert(term.factors.end(), right.factors.begin(), right.factors.end());
      terms.push_back(std::move(term));
    }
  }
  const auto add_scaled = [&](const Expr& expr, int64_t scale) {
    if (scale == 0) return;
    for (const Term& term : expr.terms()) {
      terms.push_back({checked_multiply(term.coefficient, scale), term.factors});
    }
  };
  add_scaled(a, b.offset());
  add_scaled(b, a.offset());
  return {std::move(terms), offset};
}

Expr product(std::span<const Expr> factors) {
  Expr result = 1;
  for (const Expr& factor : factors) result *= factor;
  return result;
}

}  // namespace anyshape::sym
