#pragma once

#include "ordered/rows.h"

namespace anyshape::ordered {

/// Where `condition` ≥ 0, gives the first `count` positions of each row's stable order, in the
/// integer type of `positions`.
///
/// A merge sort: one launch sorts short runs, and each further one merges pairs of runs. No run
/// keeps more than `count` entries, so for a small count each merge is half as much work as the one
/// before.
void add_sort(Work& work, const Rows& rows, const Strided& keys, const Strided& positions,
              bool descending, const Expr& count, const Expr& condition = 0);

}  // namespace anyshape::ordered
