#pragma once

// Opens loops, and makes the versions of a body that uneven splits need.

#include <functional>

#include "kernel/kernel.h"
#include "lower/cursor.h"

namespace anyshape::lower {

/// Generates what goes inside, possibly several times with different lengths fixed.
using Inside = std::function<kernel::Block(const Cursor&)>;

/// The loop `id` around `inside`. Where its iteration decides which piece of a split is at hand,
/// the piece's length is fixed in the cursor that `inside` gets.
kernel::Block open_loop(const Cursor& cursor, int id, const Inside& inside);

/// `inside`, once the idle threads and the lengths that the open loops decide are dealt with.
kernel::Block settle(const Cursor& cursor, const Inside& inside);

void append(kernel::Block& block, kernel::Block more);
/// `body` where `condition` ≥ 0, with no branch if that is known.
kernel::Block only_if(const sym::Expr& condition, kernel::Block body);

}  // namespace anyshape::lower
