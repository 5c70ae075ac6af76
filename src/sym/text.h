#pragma once

#include <string>

#include "sym/expr.h"

namespace anyshape::sym {

/// For example "2*n*s + (h + 1)/2 + i0%4 + min(s, 512) - 1". `/` floors, and binds as `*` and `%`
/// do. Symbols print as their names alone.
std::string to_string(const Expr& expr);

}  // namespace anyshape::sym
