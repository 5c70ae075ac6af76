#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <vector>

#include "base/os/threads.h"

namespace anyshape::cli {

inline constexpr int64_t nanoseconds_per_second = 1'000'000'000;

/// Calls `once` for about `nanoseconds`, and at least a few times.
inline void repeat(int64_t nanoseconds, const std::function<void()>& once) {
  constexpr int fewest = 3;
  constexpr int most = 20'000;
  const int64_t start = os::now_nanoseconds();
  for (int runs = 0; runs < fewest || (runs < most && os::now_nanoseconds() - start < nanoseconds);
       ++runs) {
    once();
  }
}

inline double quantile(std::vector<int64_t> samples, double share) {
  std::ranges::sort(samples);
  const auto last = static_cast<double>(samples.size() - 1);
  return static_cast<double>(samples[static_cast<size_t>(share * last)]);
}

}  // namespace anyshape::cli
