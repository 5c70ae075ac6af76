#pragma once

#include "ordered/rows.h"

namespace anyshape::ordered {

struct Sort {
  Rows rows;
  Strided keys;
  DType key_type = DType::f32;  ///< Holds every key. Up to 32 bits are sorted faster.
  bool descending = false;
  Expr count;
  Expr condition;  ///< The sort runs only where this is ≥ 0.
};

/// Gives the first `count` positions of each row's stable order, in the type of `positions`.
///
/// A merge sort: one launch sorts short runs, and each further one merges pairs of runs. No run
/// keeps more than `count` entries, so for a small count each merge is half as much work as the one
/// before.
void add_sort(Work& work, const Sort& sort, const Strided& positions);

}  // namespace anyshape::ordered
