#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "sym/expr.h"

namespace anyshape::runtime {

/// Symbolic integers compiled to straight-line code over an array of slots, with CSE. Running it
/// allocates nothing and never fails.
class Bytecode {
 public:
  using Slot = int;

  /// The poison value: the result of an overflow or a division by zero. It propagates through every
  /// operation but the unchosen side of a select.
  static constexpr int64_t undefined = std::numeric_limits<int64_t>::min();

  Slot add(const sym::Expr& expr);
  /// Where the caller puts a symbol's value.
  Slot symbol(const std::string& name);
  const std::map<std::string, Slot>& symbols() const { return symbols_; }

  /// An array of slots with the constants in place.
  const std::vector<int64_t>& blank() const { return blank_; }
  void run(std::vector<int64_t>& slots) const;

 private:
  enum class Operation { multiply_add, floor_div, mod, min, max, broadcast, select };
  struct Instruction {
    Operation operation;
    Slot result, a, b, c;
  };

  Slot new_slot(int64_t value = 0);
  Slot add_atom(const sym::AtomNode& atom);
  Slot emit(Operation operation, Slot a, Slot b, Slot c);
  static int64_t apply(Operation operation, int64_t a, int64_t b, int64_t c);

  std::vector<int64_t> blank_;
  std::vector<Instruction> instructions_;
  std::map<sym::Expr, Slot, sym::ExprOrder> known_;
  std::map<std::string, Slot> symbols_;
};

}  // namespace anyshape::runtime
