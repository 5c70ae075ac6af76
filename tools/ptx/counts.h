#pragma once

#include <cstdint>

namespace anyshape::ptx {

/// What a launch did that bears on its speed.
struct Counts {
  uint64_t matrix_blocks = 0;  ///< The 8 × 8 blocks that `ldmatrix` and `stmatrix` moved.
  /// The passes over shared memory that those took beyond one each.
  uint64_t matrix_bank_conflicts = 0;
};

}  // namespace anyshape::ptx
