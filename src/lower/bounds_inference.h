#pragma once

#include <vector>

#include "lower/cursor.h"

namespace anyshape::lower {

/// Interval analysis. `regions` holds, for each stage, what the loops outside `loop` need of it.
/// Gives the same for the iteration of `loop` that `cursor` has just entered.
std::vector<Region> infer_bounds(const schedule::Schedule& schedule, const Cursor& cursor, int loop,
                                 std::vector<Region> regions);

}  // namespace anyshape::lower
