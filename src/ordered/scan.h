#pragma once

#include "ordered/rows.h"

namespace anyshape::ordered {

/// Scans each row. Long rows are cut into chunks: one launch takes the total of each chunk, a
/// second scans those totals, and a third scans each chunk from the total before it.
void add_scan(Work& work, const Rows& rows, const Strided& source, const Strided& destination,
              Reducer reducer);

}  // namespace anyshape::ordered
