#include "sym/text.h"

namespace anyshape::sym {
namespace {

bool is_infix(const AtomNode& atom) {
  return atom.kind == AtomKind::floor_div || atom.kind == AtomKind::mod;
}

std::string as_operand(const Expr& expr) {
  const bool bare =
      expr.is_constant() ? expr.offset() >= 0 : expr.atom() != nullptr && !is_infix(*expr.atom());
  return bare ? to_string(expr) : "(" + to_string(expr) + ")";
}

std::string call(std::string text, const std::vector<Expr>& operands) {
  text += "(";
  for (const Expr& operand : operands) {
    if (&operand != operands.data()) text += ", ";
    text += to_string(operand);
  }
  return text + ")";
}

std::string atom_text(const AtomNode& atom) {
  switch (atom.kind) {
    case AtomKind::floor_div:
      return as_operand(atom.operands[0]) + "/" + as_operand(atom.operands[1]);
    case AtomKind::mod:
      return as_operand(atom.operands[0]) + "%" + as_operand(atom.operands[1]);
    case AtomKind::min:
      return call("min", atom.operands);
    case AtomKind::max:
      return call("max", atom.operands);
    case AtomKind::broadcast:
      return call("broadcast", atom.operands);
    case AtomKind::select:
      return call("select", atom.operands);
    case AtomKind::symbol:
      break;
  }
  return atom.name;
}

void append_term(std::string& text, const Term& term) {
  const bool negative = term.coefficient < 0;
  if (text.empty()) {
    text = negative ? "-" : "";
  } else {
    text += negative ? " - " : " + ";
  }
  const auto bits = static_cast<uint64_t>(term.coefficient);
  const uint64_t magnitude = negative ? 0 - bits : bits;
  const bool has_number = magnitude != 1 || term.factors.empty();
  if (has_number) text += std::to_string(magnitude);
  const bool alone = !has_number && term.factors.size() == 1 && text != "-";
  for (const Atom& factor : term.factors) {
    if (has_number || &factor != term.factors.data()) text += "*";
    text += is_infix(*factor) && !alone ? "(" + atom_text(*factor) + ")" : atom_text(*factor);
  }
}

}  // namespace

std::string to_string(const Expr& expr) {
  std::string text;
  for (const Term& term : expr.terms()) append_term(text, term);
  if (expr.offset() != 0 || text.empty()) append_term(text, {expr.offset(), {}});
  return text;
}

}  // namespace anyshape::sym
