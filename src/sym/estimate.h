#pragma once

#include "sym/expr.h"

namespace anyshape::sym {

/// The value of `expr` with every symbol at a typical size. For choosing between ways that are all
/// correct, never for a result.
double estimate(const Expr& expr);

}  // namespace anyshape::sym
