#include "interpreter/indices.h"

#include <algorithm>

#include "sym/range.h"

namespace anyshape::kernel::interpreter {

using sym::AtomKind;

namespace {

Index constant(int64_t value) {
  return {.is_wide = value != static_cast<int32_t>(value), .offset = value};
}

}  // namespace

Index Indices::add_parameter(bool varies, bool is_wide) {
  const Index index{
      .cell = static_cast<int>(cells_.size()), .step = varies ? 1 : 0, .is_wide = is_wide};
  cells_.resize(cells_.size() + (varies ? threads_ : 1));
  return index;
}

Index Indices::add_variable(bool varies, bool is_wide) {
  Index index = add_parameter(varies, is_wide);
  index.level = static_cast<int>(levels_.size());
  levels_.emplace_back();
  return index;
}

Index Indices::emit(Operation operation, const Index& a, const Index& b, const Index& c) {
  const auto [entry, is_new] =
      known_.try_emplace({operation, a.cell, a.offset, b.cell, b.offset, c.cell, c.offset});
  if (is_new) {
    Index& result = entry->second;
    result = add_parameter(a.step + b.step + c.step > 0, a.is_wide || b.is_wide || c.is_wide);
    result.level = std::max({a.level, b.level, c.level});
    levels_[result.level].push_back({operation, result, a, b, c});
  }
  return entry->second;
}

Index Indices::add_atom(const sym::AtomNode& atom) {
  if (atom.kind == AtomKind::symbol) return symbols_.at(atom.name);
  Index result = add(atom.operands[0]);
  if (atom.kind == AtomKind::select) {
    return emit(atom.kind, result, add(atom.operands[1]), add(atom.operands[2]));
  }
  for (size_t i = 1; i < atom.operands.size(); ++i) {
    result = emit(atom.kind, result, add(atom.operands[i]));
  }
  return result;
}

// The terms that change least often are multiplied and summed first, so that they can be hoisted.
Index Indices::add(const sym::Expr& expr) {
  const auto is_outer = [](const Index& a, const Index& b) { return a.level < b.level; };
  std::multimap<int, std::pair<Index, Index>> products;
  for (const sym::Term& term : expr.terms()) {
    std::vector<Index> factors;
    factors.reserve(term.factors.size());
    for (const sym::Atom& factor : term.factors) factors.push_back(add_atom(*factor));
    std::sort(factors.begin(), factors.end(), is_outer);
    Index outer = constant(term.coefficient);
    for (size_t i = 0; i + 1 < factors.size(); ++i) {
      outer = emit(multiply_add, outer, factors[i]);
    }
    products.emplace(factors.back().level, std::pair(outer, factors.back()));
  }
  Index sum;
  for (const auto& [level, product] : products) {
    sum = emit(multiply_add, product.first, product.second, sum);
  }
  sum.offset = expr.offset();
  sum.is_wide = sum.is_wide || constant(expr.offset()).is_wide;
  return sum;
}

int64_t Indices::compute(const Instruction& instruction, int thread) const {
  const auto& [operation, result, first, second, third] = instruction;
  // Sums and products may wrap on their way to a value that fits, but what is divided or compared
  // may not.
  const bool may_wrap = result.is_wide || operation == multiply_add;
  const auto operand = [&](const Index& index) {
    return may_wrap ? get(index, thread) : get_narrowed(index, thread);
  };
  const int64_t a = operand(first);
  if (a == undefined) return undefined;
  if (operation == AtomKind::select) return get(a >= 0 ? second : third, thread);
  const int64_t b = operand(second);
  if (b == undefined) return undefined;
  if (!operation) {
    const int64_t c = operand(third);
    int64_t value = 0;
    const bool overflows =
        __builtin_mul_overflow(a, b, &value) || __builtin_add_overflow(value, c, &value);
    return overflows || c == undefined ? undefined : value;
  }
  switch (*operation) {
    case AtomKind::floor_div:
      return b == 0 ? undefined : sym::floor_quotient(a, b);
    case AtomKind::mod:
      return b == 0 ? undefined : sym::floor_remainder(a, b);
    case AtomKind::min:
      return std::min(a, b);
    case AtomKind::max:
      return std::max(a, b);
    default:
      return a == 1 ? b : a;
  }
}

void Indices::update(int level, const Threads& threads) {
  for (const Instruction& instruction : levels_[level]) {
    if (instruction.result.step == 0) {
      set(instruction.result, 0, compute(instruction, 0));
      continue;
    }
    for (const int thread : threads) set(instruction.result, thread, compute(instruction, thread));
  }
}

}  // namespace anyshape::kernel::interpreter
