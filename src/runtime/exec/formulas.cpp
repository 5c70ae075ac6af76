#include "runtime/exec/formulas.h"

#include "module/run_symbol.h"
#include "runtime/exec/wrong_guess.h"

namespace anyshape::runtime {
namespace {

std::string with_origin(const std::string& origin, const std::string& message) {
  return origin.empty() ? message : origin + ": " + message;
}

}  // namespace

Symbols::Symbols(const module::Plan& plan, const module::Signature& signature, int threads)
    : binder_(plan.inputs, signature), threads_(threads) {
  for (const InputBinder::Symbol& symbol : binder_.symbols()) add(symbol.expr.name());
  for (const module::Growth& growth : plan.growths) {
    add(growth.in_place.name());
    add(growth.spare.name());
  }
  given_count_ = count();
  add(std::string(module::run_symbol));
  add(std::string(module::entropy_symbol));
  add(plan.steps);
}

void Symbols::add(const std::string& name) {
  positions_.try_emplace(name, static_cast<int>(positions_.size()));
}

void Symbols::add(const std::vector<module::Step>& steps) {
  for (const module::Step& step : steps) {
    for (const sym::Expr& symbol : step.symbols) add(symbol.name());
    for (const std::vector<module::Step>& block : step.blocks) add(block);
  }
}

Formulas::Formulas(const Symbols& symbols)
    : symbols_(&symbols), threads_(bytecode_.symbol(std::string(module::threads_symbol))) {}

Bytecode::Slot Formulas::add(const sym::Expr& expr) {
  const Bytecode::Slot result = bytecode_.add(expr);
  if (bytecode_.symbols().size() == inputs_.size() + 1) return result;
  inputs_.clear();
  for (const auto& [name, slot] : bytecode_.symbols()) {
    if (slot != threads_) inputs_.push_back({symbols_->position_of(name), slot});
  }
  return result;
}

Formulas::Slots Formulas::add(const std::vector<sym::Expr>& exprs) {
  Slots slots;
  slots.reserve(exprs.size());
  for (const sym::Expr& expr : exprs) slots.push_back(add(expr));
  return slots;
}

Formulas::CheckSlots Formulas::add(const module::Check& check) {
  return {&check, add(check.condition), add(check.values)};
}

void Formulas::select_used(std::span<const int64_t> symbol_values,
                           std::vector<int64_t>& used) const {
  used.clear();
  for (const Input& input : inputs_) used.push_back(symbol_values[input.position]);
}

Values::Values(const Formulas& formulas, std::span<const int64_t> symbol_values,
               std::vector<int64_t>& slots)
    : binder_(formulas.symbols_->binder()), symbol_values_(symbol_values), slots_(slots) {
  slots = formulas.bytecode_.blank();
  for (const auto& [position, slot] : formulas.inputs_) slots[slot] = symbol_values[position];
  slots[formulas.threads_] = formulas.symbols_->threads();
  formulas.bytecode_.run(slots);
}

int64_t Values::allocatable(int64_t bytes) const {
  if (bytes > most_addressable_bytes) {
    refuse(ErrorCode::out_of_memory, fmt::format("{} bytes are needed", bytes));
  }
  return bytes;
}

void Values::require(const Formulas::CheckSlots& check) const {
  if ((*this)[check.condition] >= 0) return;
  std::string message = check.check->message;
  size_t place = 0;
  for (const Bytecode::Slot slot : check.values) {
    place = message.find("{}", place);
    if (place == std::string::npos) break;
    message.replace(place, 2, std::to_string((*this)[slot]));
  }
  std::vector<sym::Expr> blamed = check.check->values;
  blamed.push_back(check.check->condition);
  const Error error =
      refusal(ErrorCode::invalid_input, with_origin(check.check->origin, message), blamed);
  if (!message.ends_with(module::guess_suffix) || check.values.size() < 2) throw Error(error);
  throw WrongGuess(error, (*this)[check.values.end()[-2]], (*this)[check.values.back()]);
}

void Values::require_in_range(const sym::Expr& symbol, int64_t value,
                              const std::string& origin) const {
  const auto [least, most] = symbol.range();
  if (least <= value && value <= most) return;
  std::string problem = value < least ? fmt::format("a size must be at least {}", least)
                                      : fmt::format("a size must be at most {}", most);
  if (!origin.empty()) problem += fmt::format(", but is {}", value);
  refuse(ErrorCode::invalid_input, with_origin(origin, problem), {symbol});
}

void Values::refuse(ErrorCode code, const std::string& problem,
                    std::vector<sym::Expr> blamed) const {
  throw refusal(code, problem, std::move(blamed));
}

Error Values::refusal(ErrorCode code, const std::string& problem,
                      std::vector<sym::Expr> blamed) const {
  if (blamed.empty()) {
    for (const InputBinder::Symbol& symbol : binder_.symbols()) blamed.push_back(symbol.expr);
  }
  const std::string sizes = binder_.describe(blamed, symbol_values_);
  return {code, sizes.empty() ? problem : problem + "; " + sizes};
}

}  // namespace anyshape::runtime
