#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace anyshape::runtime {

/// A buffer's live range: the first and the last dispatch that use it.
struct Lifetime {
  int first = 0;
  int last = 0;
};

/// Static memory planning: places buffers in one block so that those whose live ranges overlap do
/// not. What depends only on the live ranges is computed once, so that placing for a set of sizes
/// takes microseconds.
class ArenaPlanner {
 public:
  explicit ArenaPlanner(std::vector<Lifetime> lifetimes = {});

  struct Placement {
    std::vector<int64_t> offsets;  ///< Multiples of 64.
    int64_t bytes = 0;
  };
  /// The sum of `sizes` must be far from overflowing.
  Placement place(std::span<const int64_t> sizes) const;

  /// The most bytes alive at once, which no placement can beat.
  int64_t peak_live_bytes(std::span<const int64_t> sizes) const;

 private:
  Placement tighten(std::vector<int>& order, std::span<const int64_t> sizes) const;
  Placement place_in_order(std::span<const int> order, std::span<const int64_t> sizes,
                           int64_t warm_limit) const;

  std::vector<Lifetime> lifetimes_;
  std::vector<std::vector<int>> overlapping_;
  /// For each buffer, a few that die shortly before it is made, the latest first.
  std::vector<std::vector<int>> just_freed_;
};

}  // namespace anyshape::runtime
