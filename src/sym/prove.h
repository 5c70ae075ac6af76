#pragma once

#include "sym/expr.h"

namespace anyshape::sym {

/// Whether something holds for every value of the symbols, for none, or neither could be shown.
enum class Answer { no, yes, unknown };

/// True only if `expr` ≥ 0 for every value of its symbols.
bool proves_nonnegative(const Expr& expr);

/// Is `condition` ≥ 0?
Answer holds(const Expr& condition);
Answer less_equal(const Expr& a, const Expr& b);
Answer less(const Expr& a, const Expr& b);
Answer equal(const Expr& a, const Expr& b);

}  // namespace anyshape::sym
