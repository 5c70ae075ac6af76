// Walks over an expression: substitution, dependence and evaluation.

#include <algorithm>

#include "sym/expr.h"
#include "sym/polynomial.h"
#include "sym/range.h"

namespace anyshape::sym {
namespace {

using Replace = std::function<std::optional<Expr>(const Atom&)>;

Expr rebuild(AtomKind kind, const std::vector<Expr>& operands) {
  switch (kind) {
    case AtomKind::floor_div:
      return floor_div(operands[0], operands[1]);
    case AtomKind::mod:
      return mod(operands[0], operands[1]);
    case AtomKind::min:
      return min(operands[0], operands[1]);
    case AtomKind::max:
      return max(operands[0], operands[1]);
    case AtomKind::select:
      return select(operands[0], operands[1], operands[2]);
    case AtomKind::broadcast: {
      Expr result = 1;
      for (const Expr& operand : operands) result = broadcast(result, operand);
      return result;
    }
    case AtomKind::symbol:
      break;
  }
  internal_error("a symbol has no operands to rebuild");
}

// Nothing if the atom stays as it is.
std::optional<Expr> replace_atom(const Atom& atom, const Replace& replace) {
  if (auto replacement = replace(atom)) return replacement;
  if (atom->kind == AtomKind::symbol) return std::nullopt;
  std::vector<Expr> operands;
  for (const Expr& operand : atom->operands) {
    operands.push_back(replace_atoms(operand, replace));
    // If the condition is constant, rebuild only the chosen side: the other may divide by zero.
    if (atom->kind == AtomKind::select && operands.size() == 1 && operands[0].is_constant()) {
      return replace_atoms(atom->operands[operands[0].offset() >= 0 ? 1 : 2], replace);
    }
  }
  if (operands == atom->operands) return std::nullopt;
  for (Expr& operand : operands) operand = recombine(operand);
  return rebuild(atom->kind, operands);
}

int64_t evaluate_atom(const AtomNode& atom, const Values& values) {
  constexpr ErrorCode code = ErrorCode::invalid_input;
  const auto operand = [&](size_t position) { return evaluate(atom.operands[position], values); };
  switch (atom.kind) {
    case AtomKind::symbol: {
      const auto found = values.find(atom.name);
      if (found == values.end()) internal_error("symbol '{}' has no value", atom.name);
      return found->second;
    }
    case AtomKind::floor_div:
      return floor_quotient(operand(0), operand(1), code);
    case AtomKind::mod:
      return floor_remainder(operand(0), operand(1), code);
    case AtomKind::min:
      return std::min(operand(0), operand(1));
    case AtomKind::max:
      return std::max(operand(0), operand(1));
    case AtomKind::select:
      return operand(operand(0) >= 0 ? 1 : 2);
    case AtomKind::broadcast:
      for (size_t position = 0; position < atom.operands.size(); ++position) {
        if (const int64_t value = operand(position); value != 1) return value;
      }
      break;
  }
  return 1;
}

}  // namespace

Expr replace_atoms(const Expr& expr, const Replace& replace) {
  if (expr.is_constant()) return expr;
  std::vector<std::pair<Atom, Expr>> changes;
  for (const Atom& atom : atoms_of(expr)) {
    if (auto replacement = replace_atom(atom, replace)) changes.emplace_back(atom, *replacement);
  }
  if (changes.empty()) return expr;
  const auto change_of = [&](const Atom& factor) {
    return std::ranges::find_if(changes, [&](const auto& entry) {
      return entry.first->hash == factor->hash && compare(entry.first, factor) == 0;
    });
  };
  std::vector<Term> terms;
  terms.reserve(2 * expr.terms().size());
  int64_t offset = expr.offset();
  for (const Term& term : expr.terms()) {
    Term kept{term.coefficient, {}};
    Expr changed = 1;
    for (const Atom& factor : term.factors) {
      if (const auto change = change_of(factor); change != changes.end()) {
        changed *= change->second;
      } else {
        kept.factors.push_back(factor);
      }
    }
    for (const Term& part : changed.terms()) {
      Term& product = terms.emplace_back(
          Term{checked_multiply(kept.coefficient, part.coefficient), part.factors});
      product.factors.insert(product.factors.end(), kept.factors.begin(), kept.factors.end());
    }
    kept.coefficient = checked_multiply(kept.coefficient, changed.offset());
    if (kept.factors.empty()) {
      offset = checked_add(offset, kept.coefficient);
    } else if (kept.coefficient != 0) {
      terms.push_back(std::move(kept));
    }
  }
  return {std::move(terms), offset};
}

Expr substitute(const Expr& expr, const Substitution& substitution) {
  if (expr.is_constant()) return expr;
  return recombine(replace_atoms(expr, [&](const Atom& atom) -> std::optional<Expr> {
    if (atom->kind != AtomKind::symbol) return std::nullopt;
    const auto found = substitution.find(atom->name);
    if (found == substitution.end()) return std::nullopt;
    return found->second;
  }));
}

void for_each_symbol(const Expr& expr, const std::function<void(const Atom&)>& visit) {
  for (const Term& term : expr.terms()) {
    for (const Atom& factor : term.factors) {
      if (factor->kind == AtomKind::symbol) {
        visit(factor);
      } else {
        for (const Expr& operand : factor->operands) for_each_symbol(operand, visit);
      }
    }
  }
}

bool depends_on(const Expr& expr, std::string_view name) {
  bool found = false;
  for_each_symbol(expr, [&](const Atom& symbol) { found = found || symbol->name == name; });
  return found;
}

std::optional<Expr> stride_of(const Expr& expr, std::string_view name) {
  std::vector<Term> terms;
  for (const Term& term : expr.terms()) {
    Term others{term.coefficient, {}};
    for (const Atom& factor : term.factors) {
      if (factor->kind == AtomKind::symbol) {
        if (factor->name == name) continue;
      } else if (std::any_of(factor->operands.begin(), factor->operands.end(),
                             [&](const Expr& operand) { return depends_on(operand, name); })) {
        return std::nullopt;
      }
      others.factors.push_back(factor);
    }
    const size_t power = term.factors.size() - others.factors.size();
    if (power > 1) return std::nullopt;
    if (power == 1) terms.push_back(std::move(others));
  }
  return Expr(std::move(terms), 0);
}

int64_t evaluate(const Expr& expr, const Values& values) {
  constexpr ErrorCode code = ErrorCode::invalid_input;
  int64_t sum = expr.offset();
  for (const Term& term : expr.terms()) {
    int64_t value = term.coefficient;
    for (const Atom& factor : term.factors) {
      value = checked_multiply(value, evaluate_atom(*factor, values), code);
    }
    sum = checked_add(sum, value, code);
  }
  return sum;
}

}  // namespace anyshape::sym
