#include "onnx/shapes/facts.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "onnx/shapes/threshold.h"
#include "sym/text.h"

namespace anyshape::onnx {
namespace {

using sym::Answer;
using sym::Expr;

std::string symbol_name(int symbol) { return "n" + std::to_string(symbol); }

int symbol_number(const std::string& name) { return std::stoi(name.substr(1)); }

template <typename Replace>
Expr replace_symbols(const Expr& expr, const Replace& replace) {
  return sym::replace_atoms(expr, [&](const sym::Atom& atom) -> std::optional<Expr> {
    if (atom->kind != sym::AtomKind::symbol) return std::nullopt;
    return replace(symbol_number(atom->name));
  });
}

/// Divides out the factors that cannot be 0, which keeps the sign.
Expr cancel_factors(Expr expr) {
  if (expr.is_constant()) return expr;
  int64_t content = expr.offset();
  for (const sym::Term& term : expr.terms()) content = std::gcd(content, term.coefficient);
  std::vector<Expr> factors{content};
  for (const sym::Atom& atom : expr.terms()[0].factors) {
    if (atom->range.min >= 1) factors.emplace_back(atom);
  }
  for (const Expr& factor : factors) expr = sym::exact_div(expr, factor).value_or(expr);
  return expr;
}

std::string first_symbol(const Expr& expr) {
  std::string name;
  sym::for_each_symbol(expr, [&](const sym::Atom& symbol) {
    if (name.empty()) name = symbol->name;
  });
  return name;
}

}  // namespace

Expr equality(const Expr& a, const Expr& b) { return sym::min(a - b, b - a); }

Expr absolute(const Expr& value) { return sym::max(value, -value); }

int Facts::add_symbol(std::string label) {
  symbols_.push_back({.label = std::move(label)});
  return input_symbols_++;
}

Expr Facts::add_local(sym::Range range) {
  symbols_.push_back({.label = "a size from data", .range = range});
  return bounded(symbol_count() - 1);
}

bool Facts::predates(const Expr& expr, int count) {
  bool result = true;
  sym::for_each_symbol(expr, [&](const sym::Atom& symbol) {
    result = result && (symbol->name[0] != 'n' || symbol_number(symbol->name) < count);
  });
  return result;
}

void Facts::leave_region() {
  local_facts_.resize(region_starts_.back());
  region_starts_.pop_back();
}

int Facts::root(int symbol) const {
  while (symbols_[symbol].merged_into >= 0) symbol = symbols_[symbol].merged_into;
  return symbol;
}

Expr Facts::bounded(int symbol) const {
  return sym::symbol(symbol_name(root(symbol)), symbols_[root(symbol)].range);
}

Expr Facts::port(int symbol) const {
  // A guess may be what has fixed this size, so a run must get as far as that guess's check.
  const Expr size = bounded(symbol);
  return size.is_constant() && !guesses_.empty() ? sym::symbol(symbol_name(root(symbol))) : size;
}

Expr Facts::size(int symbol) const {
  const Symbol& entry = symbols_[root(symbol)];
  if (entry.definition) {
    return replace_symbols(*entry.definition, [&](int other) { return size(other); });
  }
  return entry.multiple_of * sym::floor_div(bounded(symbol), entry.multiple_of);
}

void Facts::start_pass(bool may_learn) {
  may_learn_ = may_learn;
  learned_ = 0;
  pass_checks_.clear();
  guesses_.resize(learned_guesses_);
  symbols_.resize(input_symbols_);
  local_facts_.clear();
}

void Facts::note_learning() {
  ++learned_;
  learned_guesses_ = guesses_.size();
  for (int symbol = 0; symbol < input_symbols_; ++symbol) {
    sizes_[symbol_name(symbol)] = size(symbol);
  }
  for (Expr& condition : lasting_conditions_) condition = current(condition);
}

Expr Facts::current(const Expr& expr) const {
  return learned_ == 0 ? expr : sym::substitute(expr, sizes_);
}

Expr Facts::simplify(const Expr& expr) const {
  if (lasting_conditions_.empty() || expr.is_constant()) return current(expr);
  const auto is_known = [&](const Expr& condition) {
    return std::any_of(
        lasting_conditions_.begin(), lasting_conditions_.end(),
        [&](const Expr& known) { return sym::proves_nonnegative(condition - known); });
  };
  return sym::replace_atoms(current(expr), [&](const sym::Atom& atom) -> std::optional<Expr> {
    const std::vector<Expr>& operands = atom->operands;
    if (atom->kind == sym::AtomKind::select) {
      if (is_known(operands[0])) return simplify(operands[1]);
      if (is_known(-operands[0] - 1)) return simplify(operands[2]);
    } else if (atom->kind == sym::AtomKind::min || atom->kind == sym::AtomKind::max) {
      const int greater = atom->kind == sym::AtomKind::max ? 1 : 0;
      if (is_known(operands[1] - operands[0])) return simplify(operands[greater]);
      if (is_known(operands[0] - operands[1])) return simplify(operands[1 - greater]);
    }
    return std::nullopt;
  });
}

Answer Facts::holds(const Expr& condition) const {
  const Expr simple = simplify(condition);
  const Answer answer = sym::holds(simple);
  if (answer != Answer::unknown) return answer;
  // Only a difference that is constant is tried: there may be many checks.
  const auto decide = [&](const Expr& known) {
    if (known.terms().size() != simple.terms().size()) return Answer::unknown;
    if ((simple - known).constant().value_or(-1) >= 0) return Answer::yes;
    return (simple + known).constant().value_or(0) < 0 ? Answer::no : Answer::unknown;
  };
  for (const Expr& known : lasting_conditions_) {
    if (const Answer decided = decide(known); decided != Answer::unknown) return decided;
  }
  for (const Expr& known : local_facts_) {
    if (const Answer decided = decide(known); decided != Answer::unknown) return decided;
  }
  for (const module::Check& check : pass_checks_) {
    if (const Answer decided = decide(check.condition); decided != Answer::unknown) return decided;
  }
  return Answer::unknown;
}

module::Check Facts::make_check(const Expr& condition, const Reason& reason) const {
  return {condition, origin_, std::string(reason.message), reason.values};
}

std::string Facts::describe(const Expr& expr) const {
  return sym::to_string(
      replace_symbols(expr, [&](int symbol) { return sym::symbol(symbols_[symbol].label); }));
}

void Facts::refuse(const Reason& reason) const {
  std::string message(reason.message);
  size_t position = 0;
  for (const Expr& value : reason.values) {
    position = message.find("{}", position);
    if (position == std::string::npos) break;
    const std::string text = describe(simplify(value));
    message.replace(position, 2, text);
    position += text.size();
  }
  throw Error(ErrorCode::invalid_model, message);
}

/// Whether a requirement must be checked at its own point in the function, rather than before the
/// run.
bool Facts::has_place(const Expr& condition, const Reason& reason) const {
  return !region_starts_.empty() || is_local(condition) ||
         std::any_of(reason.values.begin(), reason.values.end(),
                     [&](const Expr& value) { return is_local(value); });
}

/// Whether `condition` is already known, or has now been built into the symbols.
bool Facts::is_settled(const Expr& condition, const Reason& reason) {
  const Answer answer = holds(condition);
  if (answer == Answer::no) refuse(reason);
  if (answer == Answer::yes) return true;
  if (!may_learn_ || has_place(condition, reason)) return false;
  const Expr simple = simplify(condition);
  return learn_bound(simple, reason) || learn_factors(simple, reason) ||
         learn_bound(cancel_factors(simple), reason);
}

void Facts::require(const Expr& condition, const Reason& reason) {
  if (is_settled(condition, reason)) return;
  module::Check check = make_check(simplify(condition), reason);
  if (has_place(condition, reason)) {
    assume(check.condition);
    place_check_(std::move(check));
  } else {
    pass_checks_.push_back(std::move(check));
  }
}

void Facts::require_guess(const Expr& condition, const Reason& reason) {
  if (has_place(condition, reason)) return require(condition, reason);
  // It may be simplified by the bounds so far, and must not take the blame for those.
  for (const Symbol& symbol : symbols_) {
    if (symbol.merged_into >= 0) continue;
    if (symbol.lower_check) guesses_.push_back(*symbol.lower_check);
    if (symbol.upper_check) guesses_.push_back(*symbol.upper_check);
  }
  guesses_.push_back(make_check(simplify(condition), reason));
  require(condition, reason);
}

void Facts::require_everywhere(const Expr& condition, const Reason& reason) {
  if (!may_learn_ || has_place(condition, reason)) return require(condition, reason);
  if (is_settled(condition, reason)) return;
  const Expr simple = simplify(condition);
  lasting_checks_.push_back(make_check(simple, reason));
  lasting_conditions_.push_back(simple);
  note_learning();
}

/// A product of sizes is nonzero exactly where each of them is.
bool Facts::learn_factors(const Expr& condition, const Reason& reason) {
  if (condition.terms().size() != 1 || condition.offset() >= 0) return false;
  const sym::Term& term = condition.terms()[0];
  if (term.factors.size() < 2 || term.coefficient + condition.offset() < 0) return false;
  for (const sym::Atom& factor : term.factors) {
    if (factor->range.min < 0) return false;
  }
  for (const sym::Atom& factor : term.factors) require(Expr(factor) - 1, reason);
  return true;
}

bool Facts::learn_bound(const Expr& condition, const Reason& reason) {
  const auto threshold = find_threshold(condition);
  if (!threshold) return false;
  const sym::Range wanted = threshold->range;
  if (wanted.min > wanted.max) refuse(reason);
  Symbol& symbol = symbols_[symbol_number(threshold->symbol)];
  if (wanted == symbol.range) return true;
  const Expr unbounded = sym::symbol(threshold->symbol);
  if (wanted.min > symbol.range.min) {
    symbol.lower_check = make_check(unbounded - wanted.min, reason);
  }
  if (wanted.max < symbol.range.max) {
    symbol.upper_check = make_check(wanted.max - unbounded, reason);
  }
  symbol.range = wanted;
  note_learning();
  return true;
}

/// Two symbols become one. The runtime compares the ports that share it.
bool Facts::learn_merge(const Expr& difference, const Reason& reason) {
  if (difference.terms().size() != 2) return false;
  const Expr first(difference.terms()[0].factors[0]);
  const Expr second(difference.terms()[1].factors[0]);
  if (!first.is_symbol() || !second.is_symbol()) return false;
  if (!(difference == first - second) && !(difference == second - first)) return false;
  const int a = symbol_number(first.name());
  const int b = symbol_number(second.name());
  Symbol& kept = symbols_[std::min(a, b)];
  Symbol& dropped = symbols_[std::max(a, b)];
  if (dropped.range.min > kept.range.min) {
    kept.range.min = dropped.range.min;
    kept.lower_check = dropped.lower_check;
  }
  if (dropped.range.max < kept.range.max) {
    kept.range.max = dropped.range.max;
    kept.upper_check = dropped.upper_check;
  }
  if (kept.range.min > kept.range.max) refuse(reason);
  dropped.merged_into = std::min(a, b);
  note_learning();
  return true;
}

/// A symbol equals an expression in the others.
bool Facts::learn_definition(const Expr& difference, const Reason& reason) {
  for (const sym::Term& term : difference.terms()) {
    const Expr symbol(term.factors[0]);
    if (term.factors.size() != 1 || !symbol.is_symbol()) continue;
    if (term.coefficient != 1 && term.coefficient != -1) continue;
    const Expr value = symbol - term.coefficient * difference;
    if (value.is_constant() || sym::depends_on(value, symbol.name())) continue;
    if (!sym::proves_nonnegative(value)) continue;
    symbols_[symbol_number(symbol.name())].definition = value;
    lasting_checks_.push_back(make_check(equality(symbol, value), reason));
    note_learning();
    return true;
  }
  return false;
}

/// Learns that a size is a multiple of a constant, from a requirement that rounding it down changes
/// nothing. Pooling and then upsampling requires that.
bool Facts::learn_multiple(const Expr& difference, const Reason& reason) {
  if (difference.terms().size() != 2) return false;
  const int symbol = symbol_number(first_symbol(difference));
  const Expr unit = sym::floor_div(bounded(symbol), symbols_[symbol].multiple_of);
  for (const sym::Term& term : difference.terms()) {
    const int64_t factor = std::abs(term.coefficient);
    if (factor < 2) continue;
    const Expr rounded = factor * sym::floor_div(unit, factor);
    if (!(difference == unit - rounded) && !(difference == rounded - unit)) continue;
    symbols_[symbol].multiple_of *= factor;
    lasting_checks_.push_back(make_check(rounded - unit, reason));
    note_learning();
    return true;
  }
  return false;
}

Expr Facts::require_equal(const Expr& a, const Expr& b, Reason reason) {
  if (a == b) return a;
  if (reason.values.empty()) reason.values = {a, b};
  const Expr difference = cancel_factors(simplify(a - b));
  if (sym::equal(difference, 0) == Answer::no) refuse(reason);
  const bool is_learned =
      may_learn_ && !has_place(difference, reason) &&
      (learn_merge(difference, reason) || learn_definition(difference, reason) ||
       learn_multiple(difference, reason));
  if (!is_learned) {
    require(difference, reason);
    require(-difference, reason);
  }
  return b.is_constant() ? b : a;
}

std::vector<module::Check> Facts::checks() const {
  // These establish the symbols' ranges, so they must not be simplified by them.
  const auto unbounded = [&](const Expr& expr) {
    return replace_symbols(expr, [&](int symbol) {
      const Expr declared = port(symbol);
      return declared.is_constant() ? declared : sym::symbol(declared.name());
    });
  };
  std::vector<module::Check> checks;
  const auto add = [&](module::Check check) {
    check.condition = unbounded(check.condition);
    for (Expr& value : check.values) value = unbounded(value);
    if (check.condition.constant().value_or(-1) < 0) checks.push_back(std::move(check));
  };
  for (const module::Check& check : guesses_) add(check);
  for (const Symbol& symbol : symbols_) {
    if (symbol.merged_into >= 0) continue;
    if (symbol.lower_check) add(*symbol.lower_check);
    if (symbol.upper_check) add(*symbol.upper_check);
  }
  for (const module::Check& check : lasting_checks_) add(check);
  checks.insert(checks.end(), pass_checks_.begin(), pass_checks_.end());
  return checks;
}

}  // namespace anyshape::onnx
