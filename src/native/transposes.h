#pragma once

// A square of elements that is transposed in registers, rather than an element at a time.

#include <optional>
#include <span>
#include <vector>

#include "kernel/kernel.h"
#include "native/builder.h"

namespace anyshape::native {

/// As many vector loops as each has lanes. Loop n only stores column n of a square.
struct Transposition {
  int source = 0;
  /// For each row of the square, its index in `source`, in terms of the loops' variable.
  std::vector<sym::Expr> rows;
};

/// The transposition with which `statements` start, if they do.
std::optional<Transposition> match_transposition(std::span<const kernel::Statement> statements);

/// The columns of `rows`, whose number is that of their lanes, and a power of two.
std::vector<Ir> transposed(const Builder& builder, std::vector<Ir> rows);

}  // namespace anyshape::native
