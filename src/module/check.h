#pragma once

#include <string>
#include <vector>

#include "sym/expr.h"

namespace anyshape::module {

/// The symbol that a run binds to its number of threads, so that task sizes can follow it.
inline constexpr std::string_view threads_symbol = "threads";

/// A condition on the input sizes. Checks run in order before anything else is evaluated, since
/// later checks and all other expressions are simplified on the assumption that they hold.
struct Check {
  sym::Expr condition;  ///< Holds when ≥ 0.
  std::string origin;   ///< As "node '/Add' (Add)".
  std::string message;  ///< Each "{}" stands for the next of `values`.
  std::vector<sym::Expr> values;
};

}  // namespace anyshape::module
