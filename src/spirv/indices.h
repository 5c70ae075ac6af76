#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "spirv/builder.h"
#include "sym/expr.h"

namespace anyshape::spirv {

bool fits_32_bits(int64_t value);

/// Emits symbolic integers, as i32 or i64.
class Indices {
 public:
  explicit Indices(Builder& builder) : builder_(builder) {}

  void define(const std::string& name, DType type, Id value);
  /// `emit` is called at each use, so an unused symbol requires no capability.
  void define_lazily(const std::string& name, DType type, std::function<Id()> emit);

  /// i32, unless `expr` holds an i64 symbol or a constant that needs more.
  DType type_of(const sym::Expr& expr) const;
  Id value(const sym::Expr& expr) { return value(expr, type_of(expr)); }
  /// With all arithmetic in `type`, which is i64 or that of `expr`.
  Id value(const sym::Expr& expr, DType type);
  /// The conjunction of `guard ≥ 0` over all `guards`, or the id 0 if there are none.
  Id all_hold(const std::vector<sym::Expr>& guards);

 private:
  struct Symbol {
    DType type = DType::i32;
    std::function<Id()> emit;
    int age = 0;  ///< Greater for one that was defined later.
  };

  const Symbol& symbol(const std::string& name) const;
  int age_of(const sym::Atom& atom) const;
  Id emit_term(sym::Term term, DType type);
  Id emit_atom(const sym::AtomNode& atom, DType type);
  Id emit_division(const sym::AtomNode& atom, DType type);
  Id holds(const sym::Expr& guard, DType type);

  Builder& builder_;
  std::map<std::string, Symbol, std::less<>> symbols_;
  int definitions_ = 0;
};

}  // namespace anyshape::spirv
