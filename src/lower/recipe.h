#pragma once

#include <string>
#include <vector>

#include "kernel/kernel.h"
#include "schedule/scheduled.h"

namespace anyshape::lower {

/// What one of a kernel's buffer arguments is.
struct Operand {
  /// Counts through the group's inputs, then its results, then the recipe's scratch blocks.
  int memory = 0;
  sym::Expr byte_offset;
  bool is_written = false;
};

struct Launch {
  /// Its free symbols are the model's sizes, "threads" on a CPU, and `parameters`. Its `scalars`,
  /// barriers and the expansion of its reductions come later, from `finish`.
  kernel::Kernel kernel;
  std::vector<Operand> operands;
  std::vector<schedule::Parameter> parameters;
  sym::Expr condition;  ///< It runs only where this is ≥ 0.
};

/// How a group is computed: by these launches, in order. None runs if the result is empty. Where
/// the group's operation writes into a destination operand, the result already holds its contents.
struct Recipe {
  std::string family;
  std::vector<Launch> launches;
  std::vector<sym::Expr> scratch_bytes;  ///< Blocks of the arena that live as long as it runs.
};

/// Generates the loops of each part.
Recipe recipe_of(const schedule::Scheduled& scheduled);

}  // namespace anyshape::lower
