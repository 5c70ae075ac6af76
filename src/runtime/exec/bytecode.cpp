#include "runtime/exec/bytecode.h"

#include <algorithm>

namespace anyshape::runtime {

Bytecode::Slot Bytecode::new_slot(int64_t value) {
  blank_.push_back(value);
  return static_cast<Slot>(blank_.size() - 1);
}

Bytecode::Slot Bytecode::symbol(const std::string& name) {
  const auto [entry, is_new] = symbols_.try_emplace(name);
  if (is_new) entry->second = new_slot();
  return entry->second;
}

Bytecode::Slot Bytecode::emit(Operation operation, Slot a, Slot b, Slot c) {
  instructions_.push_back({operation, new_slot(), a, b, c});
  return instructions_.back().result;
}

Bytecode::Slot Bytecode::add_atom(const sym::AtomNode& atom) {
  if (atom.kind == sym::AtomKind::symbol) return symbol(atom.name);
  const auto fold = [&](Operation operation) {
    Slot result = add(atom.operands[0]);
    for (size_t i = 1; i < atom.operands.size(); ++i) {
      result = emit(operation, result, add(atom.operands[i]), result);
    }
    return result;
  };
  switch (atom.kind) {
    case sym::AtomKind::floor_div:
      return fold(Operation::floor_div);
    case sym::AtomKind::mod:
      return fold(Operation::mod);
    case sym::AtomKind::min:
      return fold(Operation::min);
    case sym::AtomKind::max:
      return fold(Operation::max);
    case sym::AtomKind::broadcast:
      return fold(Operation::broadcast);
    case sym::AtomKind::symbol:
    case sym::AtomKind::select:
      break;
  }
  return emit(Operation::select, add(atom.operands[0]), add(atom.operands[1]),
              add(atom.operands[2]));
}

Bytecode::Slot Bytecode::add(const sym::Expr& expr) {
  if (const auto found = known_.find(expr); found != known_.end()) return found->second;
  Slot sum = 0;
  if (expr.is_constant()) {
    sum = new_slot(expr.offset());
  } else if (expr.atom() != nullptr) {
    sum = add_atom(*expr.atom());
  } else {
    sum = add(expr.offset());
    for (const sym::Term& term : expr.terms()) {
      Slot product = add(term.coefficient);
      for (size_t i = 0; i + 1 < term.factors.size(); ++i) {
        product = emit(Operation::multiply_add, product, add(sym::Expr(term.factors[i])), add(0));
      }
      sum = emit(Operation::multiply_add, product, add(sym::Expr(term.factors.back())), sum);
    }
  }
  known_.emplace(expr, sum);
  return sum;
}

int64_t Bytecode::apply(Operation operation, int64_t a, int64_t b, int64_t c) {
  if (a == undefined) return undefined;
  if (operation == Operation::select) return a >= 0 ? b : c;
  if (operation == Operation::broadcast) return a == 1 ? b : a;
  if (b == undefined || c == undefined) return undefined;
  switch (operation) {
    case Operation::multiply_add: {
      int64_t result = 0;
      const bool overflows =
          __builtin_mul_overflow(a, b, &result) || __builtin_add_overflow(result, c, &result);
      return overflows ? undefined : result;
    }
    case Operation::floor_div:
    case Operation::mod: {
      if (b == 0) return undefined;
      const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
      if (operation == Operation::mod) return rounded_up ? a % b + b : a % b;
      return rounded_up ? a / b - 1 : a / b;
    }
    case Operation::min:
      return std::min(a, b);
    default:
      return std::max(a, b);
  }
}

void Bytecode::run(std::vector<int64_t>& slots) const {
  for (const auto& [operation, result, a, b, c] : instructions_) {
    slots[result] = apply(operation, slots[a], slots[b], slots[c]);
  }
}

}  // namespace anyshape::runtime
