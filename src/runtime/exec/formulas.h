#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "runtime/exec/bytecode.h"
#include "runtime/exec/inputs.h"

namespace anyshape::runtime {

/// More than any machine can address. Sizes up to this are safe to add up.
inline constexpr int64_t most_addressable_bytes = int64_t{1} << 48U;

/// Numbers the symbols of a Plan: first those of its inputs, as the binder does, then two for each
/// Growth, and then those that its steps bind. A run keeps their values in an array.
class Symbols {
 public:
  /// The arguments must outlive this.
  Symbols(const module::Plan& plan, const module::Signature& signature, int threads);

  const InputBinder& binder() const { return binder_; }
  int threads() const { return threads_; }
  /// Of those that have values before the first step.
  size_t given_count() const { return given_count_; }
  size_t count() const { return positions_.size(); }
  int position_of(const std::string& name) const { return positions_.at(name); }

 private:
  void add(const std::string& name);
  void add(const std::vector<module::Step>& steps);

  InputBinder binder_;
  int threads_;
  size_t given_count_ = 0;
  std::map<std::string, int> positions_;
};

/// Expressions in a Plan's symbols that are evaluated together.
class Formulas {
 public:
  using Slots = std::vector<Bytecode::Slot>;
  struct CheckSlots {
    const module::Check* check = nullptr;
    Bytecode::Slot condition = 0;
    Slots values;
  };

  /// `symbols` must outlive this.
  explicit Formulas(const Symbols& symbols);

  Bytecode::Slot add(const sym::Expr& expr);
  Slots add(const std::vector<sym::Expr>& exprs);
  CheckSlots add(const module::Check& check);

  /// Picks out of `symbol_values` those that the formulas depend on.
  void select_used(std::span<const int64_t> symbol_values, std::vector<int64_t>& used) const;

 private:
  friend class Values;
  struct Input {
    int position;
    Bytecode::Slot slot;
  };

  const Symbols* symbols_;
  Bytecode bytecode_;
  Bytecode::Slot threads_;
  std::vector<Input> inputs_;
};

/// The values of Formulas at given sizes. Its errors name the inputs whose sizes are to blame.
class Values {
 public:
  /// `slots` is room to work in. The arguments must outlive this.
  Values(const Formulas& formulas, std::span<const int64_t> symbol_values,
         std::vector<int64_t>& slots);

  int64_t operator[](Bytecode::Slot slot) const {
    if (slots_[slot] == Bytecode::undefined) {
      refuse(ErrorCode::invalid_input, "a size overflows or divides by zero");
    }
    return slots_[slot];
  }
  /// For estimates, where an undefined value may count as 0.
  int64_t or_zero(Bytecode::Slot slot) const { return slots_[slot] < 0 ? 0 : slots_[slot]; }
  int64_t bytes(Bytecode::Slot slot) const {
    return (*this)[slot] < 0 ? 0 : allocatable(slots_[slot]);
  }
  /// Refuses more than `most_addressable_bytes`.
  int64_t allocatable(int64_t bytes) const;

  void require(const Formulas::CheckSlots& check) const;
  /// Compiled code assumes that a symbol is within its range, so the run must check that. `origin`
  /// may be empty.
  void require_in_range(const sym::Expr& symbol, int64_t value, const std::string& origin) const;

  /// Names the inputs that `blamed` depends on, or else all that have symbols.
  [[noreturn]] void refuse(ErrorCode code, const std::string& problem,
                           std::vector<sym::Expr> blamed = {}) const;

 private:
  Error refusal(ErrorCode code, const std::string& problem, std::vector<sym::Expr> blamed) const;

  const InputBinder& binder_;
  std::span<const int64_t> symbol_values_;
  std::vector<int64_t>& slots_;
};

}  // namespace anyshape::runtime
