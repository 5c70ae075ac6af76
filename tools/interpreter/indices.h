#pragma once

#include <limits>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "sym/expr.h"

namespace anyshape::kernel::interpreter {

/// The numbers of the threads that run a statement, rising.
using Threads = std::vector<int>;

/// A compiled symbolic integer: a cell's value plus a constant.
struct Index {
  int cell = 0;
  int step = 0;  ///< From one thread's cell to the next one's: 0 if they share it, else 1.
  int level = 0;
  bool is_wide = false;  ///< A GPU computes it in 64 bits, not 32.
  int64_t offset = 0;
};

/// Symbolic integers compiled for all threads of a workgroup at once. Each variable has a loop
/// level, and each subexpression is hoisted to the level of the innermost variable that it uses.
class Indices {
 public:
  /// The value of whatever overflowed or divided by zero.
  static constexpr int64_t undefined = std::numeric_limits<int64_t>::min();

  explicit Indices(int threads) : threads_(threads), cells_(1), levels_(1) {}

  /// A value that is set once, before `update` of level 0.
  Index add_parameter(bool varies, bool is_wide);
  /// Variables must be added in the order in which they come into scope.
  Index add_variable(bool varies, bool is_wide);
  void bind(const std::string& name, const Index& value) { symbols_[name] = value; }
  Index add(const sym::Expr& expr);

  void set(const Index& variable, int thread, int64_t value) {
    cells_[variable.cell + variable.step * thread] = value;
  }
  void update(int level, const Threads& threads);

  int64_t get(const Index& index, int thread) const {
    int64_t value = cells_[index.cell + index.step * thread];
    if (value == undefined || __builtin_add_overflow(value, index.offset, &value)) return undefined;
    return value;
  }
  /// Also `undefined` where a GPU's value would have wrapped.
  int64_t get_narrowed(const Index& index, int thread) const {
    const int64_t value = get(index, thread);
    return index.is_wide || value == static_cast<int32_t>(value) ? value : undefined;
  }

 private:
  /// What an atom of that kind does; or without one, a × b + c.
  using Operation = std::optional<sym::AtomKind>;
  static constexpr Operation multiply_add = std::nullopt;
  struct Instruction {
    Operation operation;
    Index result, a, b, c;
  };
  using Key = std::tuple<Operation, int, int64_t, int, int64_t, int, int64_t>;

  Index add_atom(const sym::AtomNode& atom);
  Index emit(Operation operation, const Index& a, const Index& b, const Index& c = {});
  int64_t compute(const Instruction& instruction, int thread) const;

  int threads_;
  std::vector<int64_t> cells_;  ///< The first holds 0.
  std::vector<std::vector<Instruction>> levels_;
  std::map<Key, Index> known_;
  std::map<std::string, Index> symbols_;
};

}  // namespace anyshape::kernel::interpreter
