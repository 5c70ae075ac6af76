#include "onnx/shapes/threshold.h"

#include <algorithm>

#include "base/error.h"

namespace anyshape::onnx {
namespace {

/// The ways that a value may move as its symbol grows.
struct Movement {
  bool up = false;
  bool down = false;

  void include(Movement other, bool negated = false) {
    up = up || (negated ? other.down : other.up);
    down = down || (negated ? other.up : other.down);
  }
};

Movement movement(const sym::Expr& expr);

Movement movement(const sym::AtomNode& atom) {
  switch (atom.kind) {
    case sym::AtomKind::symbol:
      return {.up = true};
    case sym::AtomKind::floor_div:
      if (atom.operands[1].constant().value_or(0) > 0) return movement(atom.operands[0]);
      break;
    case sym::AtomKind::min:
    case sym::AtomKind::max: {
      Movement result = movement(atom.operands[0]);
      result.include(movement(atom.operands[1]));
      return result;
    }
    default:
      break;
  }
  return {true, true};
}

Movement movement(const sym::Expr& expr) {
  Movement result;
  for (const sym::Term& term : expr.terms()) {
    for (const sym::Atom& factor : term.factors) {
      if (term.factors.size() > 1 && factor->range.min < 0) return {true, true};
      result.include(movement(*factor), term.coefficient < 0);
    }
  }
  return result;
}

/// The least value in `range` at which the condition differs from what it is at the range's start.
std::optional<int64_t> find_change(const sym::Expr& condition, const std::string& symbol,
                                   sym::Range range) {
  const auto holds_at = [&](int64_t value) {
    return sym::evaluate(condition, {{symbol, value}}) >= 0;
  };
  const bool at_start = holds_at(range.min);
  int64_t same = range.min;
  int64_t changed = same;
  // Doubling keeps the values small, so that they overflow only if the answer is huge.
  while (holds_at(changed) == at_start) {
    if (changed == range.max) return std::nullopt;
    same = changed;
    changed = same >= range.max / 2 ? range.max : 2 * same + 1;
  }
  while (changed - same > 1) {
    const int64_t middle = same + (changed - same) / 2;
    (holds_at(middle) == at_start ? same : changed) = middle;
  }
  return changed;
}

}  // namespace

std::optional<Threshold> find_threshold(const sym::Expr& condition) {
  sym::Atom symbol;
  bool several = false;
  sym::for_each_symbol(condition, [&](const sym::Atom& other) {
    several = several || (symbol != nullptr && symbol->name != other->name);
    symbol = other;
  });
  const Movement moves = movement(condition);
  if (symbol == nullptr || several || moves.up == moves.down) return std::nullopt;

  Threshold result{symbol->name, symbol->range};
  try {
    const bool at_start = sym::evaluate(condition, {{symbol->name, symbol->range.min}}) >= 0;
    const auto change =
        at_start == moves.up ? std::nullopt : find_change(condition, symbol->name, symbol->range);
    if (!change) {
      if (!at_start) result.range = {1, 0};
    } else if (at_start) {
      result.range.max = *change - 1;
    } else {
      result.range.min = *change;
    }
  } catch (const Error&) {
    return std::nullopt;  // An overflow.
  }
  return result;
}

}  // namespace anyshape::onnx
