#pragma once

#include "ordered/sort.h"

namespace anyshape::ordered {

/// What the launches of one sort share.
struct Sorting : Sort {
  /// Room for an entry of each element, twice. A run lies where its first element would.
  Strided entries;
  int words = 1;

  /// The half of `entries` that holds the runs of 2^`level` elements.
  Strided runs(const Expr& level) const;
};

/// Adds the launch that sorts the first runs, and gives their level.
Expr add_first_runs(Work& work, const Sorting& sorting);

/// The least l for which `value` ≤ 2^l, brought into [`least`, `most`].
Expr level_of(const Expr& value, int least, int most);

}  // namespace anyshape::ordered
