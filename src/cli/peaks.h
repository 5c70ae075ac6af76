#pragma once

namespace anyshape::cli {

struct Peaks {
  double operations_per_nanosecond = 0;  ///< Of float32 multiply-adds, counted as two.
  double bytes_per_nanosecond = 0;       ///< Read from main memory.
};

/// Takes about half a second.
Peaks measure_peaks(int threads);

}  // namespace anyshape::cli
