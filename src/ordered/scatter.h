#pragma once

#include "ordered/rows.h"

namespace anyshape::ordered {

/// Writes or combines each row of `updates` into its row of `destination`, at `positions`.
///
/// One item takes a row's updates in turn. That is too slow for a long row on a GPU, which has no
/// atomics either: there the positions are sorted, so that one thread can own each element. A
/// reducer then meets the updates in their order, but in groups.
void add_scatter(Work& work, const Rows& rows, const Strided& positions, const Strided& updates,
                 const Strided& destination, Reducer reducer);

}  // namespace anyshape::ordered
