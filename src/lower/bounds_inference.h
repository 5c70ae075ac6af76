#pragma once

#include <vector>

#include "lower/cursor.h"

namespace anyshape::lower {

/// Interval analysis. `boxes` holds, for each stage, what the loops outside `loop` need of it.
/// Gives the same for the turn of `loop` that `cursor` has just entered.
std::vector<Box> narrow_boxes(const schedule::Schedule& schedule, const Cursor& cursor, int loop,
                              std::vector<Box> boxes);

}  // namespace anyshape::lower
