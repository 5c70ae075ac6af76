#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "native/builder.h"
#include "sym/expr.h"

namespace anyshape::native {

/// Emits symbolic integers, with CSE and loop-invariant code motion: each subexpression is computed
/// once, outside every loop and branch that it does not depend on. LLVM then needs no pass for
/// that.
class Indices {
 public:
  explicit Indices(Builder& builder) : builder_(builder), scopes_(1) {}

  /// Enters a body that `entrance` branches to. What is hoisted out of it goes before that.
  void enter(Ir entrance);
  void leave();
  int depth() const { return static_cast<int>(scopes_.size()) - 1; }
  /// The depth of the outermost scope in which all symbols of `expr` are defined.
  int depth_of(const sym::Expr& expr) const;
  /// Emits at the end of what has been emitted for the scope at `depth`.
  Ir emit_at(int depth, const std::function<Ir()>& emit);

  /// Gives a symbol its value, which is available from the scope at `depth`.
  void define(const std::string& name, Ir value, int depth);
  /// Enters a vector loop of `lanes` lanes whose variable is `name`. A count of 1 leaves it.
  void set_lanes(const std::string& name, int lanes);
  int lanes() const { return lanes_; }

  /// Whether `expr` differs between lanes.
  bool varies(const sym::Expr& expr) const;
  bool depends_only_on_lane(const sym::Expr& expr) const;
  /// expr = first + lane × step.
  struct Ramp {
    sym::Expr first;
    sym::Expr step;
  };
  std::optional<Ramp> as_ramp(const sym::Expr& expr) const;

  Ir value(const sym::Expr& expr);
  /// Whether all `guards` are ≥ 0. Null if there are none.
  Ir all_hold(const std::vector<sym::Expr>& guards);
  /// `base` + `index`, where `base` is available everywhere and `index` does not vary.
  Ir pointer(LLVMTypeRef element, Ir base, const sym::Expr& index);
  /// The terms of `expr` that can be hoisted to the scope at `depth`, without its constant.
  sym::Expr outer_part(const sym::Expr& expr, int depth) const;

 private:
  struct Symbol {
    Ir value = nullptr;
    int depth = 0;
  };
  /// An expression, and the base that it is added to or null.
  using Key = std::pair<Ir, sym::Expr>;
  struct KeyOrder {
    bool operator()(const Key& a, const Key& b) const;
  };
  struct Scope {
    Ir exit = nullptr;  ///< The branch into the scope inside it.
    std::map<Key, Ir, KeyOrder> known;
  };

  const Symbol& symbol(const std::string& name) const;
  Ir once(const Key& key, const std::function<Ir()>& emit);
  Ir emit_sum(const sym::Expr& expr);
  Ir emit_term(sym::Term term);
  Ir emit_atom(const sym::AtomNode& atom);
  Ir emit_quotient(const sym::Expr& dividend, const sym::Expr& divisor);
  Ir holds(const sym::Expr& guard);

  Builder& builder_;
  std::vector<Scope> scopes_;
  std::map<std::string, Symbol, std::less<>> symbols_;
  std::string lane_;
  int lanes_ = 1;
  Ir insert_before_ = nullptr;
};

}  // namespace anyshape::native
