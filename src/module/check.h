#pragma once

#include <string>
#include <vector>

#include "sym/expr.h"

namespace anyshape::module {

/// The symbol that a run binds to its number of threads, so that task sizes can follow it.
inline constexpr std::string_view threads_symbol = "threads";

/// Ends the message of a check that guards a guess, such as one at a rank. Its last two values are
/// constants: the number of the choice, and the side that was compiled, 0 or 1. See
/// runtime/session.h.
inline constexpr std::string_view guess_suffix =
    ", for which the model must be compiled again; a session with its graph and a compiler does "
    "that";

/// A condition on the input sizes. Checks run in order before anything else is evaluated, since
/// later checks and all other expressions are simplified on the assumption that they hold.
struct Check {
  sym::Expr condition;  ///< Holds when ≥ 0.
  std::string origin;   ///< As "node '/Add' (Add)".
  std::string message;  ///< Each "{}" stands for the next of `values`.
  std::vector<sym::Expr> values;
};

}  // namespace anyshape::module
