#pragma once

#include <memory>
#include <vector>

#include "ptx/fault.h"
#include "ptx/kernel.h"

namespace anyshape::ptx {

enum class Access : uint8_t {
  read,
  atomic_read,  ///< Also a volatile or relaxed one.
  write,
  atomic_write,
  copy_start,  ///< A cp.async is issued. From now on it may write at any moment.
  copy_end,    ///< Its thread has waited for it.
};

inline bool is_read(Access access) { return access <= Access::atomic_read; }

/// Who made an access, and when. From the top: whether it is a copy in flight (1 bit), the time
/// (30), the thread (10), whether it is atomic (1) and the line (22). 0 stands for no access.
using Stamp = uint64_t;

/// The history of one grain of memory. Two readers that are not ordered are enough, since a writer
/// can be at most one of them.
struct Cell {
  Stamp write;
  Stamp read;
  Stamp other_read;
};

struct Unmap {
  size_t bytes = 0;
  void operator()(Cell* cells) const;
};
using Cells = std::unique_ptr<Cell[], Unmap>;

/// Cells with no history. Only those that are touched take memory.
Cells make_cells(size_t count);

/// Finds the data races of one launch by happens-before, so that the order in which the interpreter
/// runs the threads hides none. Only barriers and `bar.warp.sync` order two threads: neither
/// lockstep nor fences do, and nothing orders two blocks.
class Races {
 public:
  void begin_block(uint32_t threads);
  void pass_barrier();
  void synchronize_lanes(uint32_t warp, Mask lanes);

  /// Each adds an access to `count` cells, and throws a Fault if it races with an earlier one.
  void read(Cell* cells, size_t count, Access access, Site site) const {
    const Stamp now = stamp(access, site);
    for (Cell* cell = cells; cell != cells + count; ++cell) {
      if (!is_settled(cell->write)) require_order(cell->write, "write", access, site);
      (is_ordered(cell->read, site.thread) ? cell->read : cell->other_read) = now;
    }
  }
  /// Threads may all store the same value to one place, so a write that `changes` nothing does not
  /// race with another write.
  void write(Cell* cells, size_t count, Access access, Site site, bool changes) const;

 private:
  static constexpr int thread_shift = 23;
  static constexpr int time_shift = 33;
  static constexpr Stamp atomic_bit = Stamp{1} << 22;
  static constexpr Stamp in_flight_bit = Stamp{1} << 63;

  static uint32_t thread_of(Stamp stamp) { return stamp >> thread_shift & 1023; }
  static Stamp time_of(Stamp stamp) { return (stamp & ~in_flight_bit) >> time_shift << time_shift; }

  Stamp stamp(Access access, Site site) const {
    const bool is_atomic = access == Access::atomic_read || access == Access::atomic_write;
    return now_ | Stamp{site.thread} << thread_shift | (is_atomic ? atomic_bit : 0) |
           (site.line & (atomic_bit - 1));
  }

  /// Whether it comes before whatever any thread of this block does now.
  bool is_settled(Stamp stamp) const {
    return stamp == 0 || (stamp >= block_start_ && stamp < last_barrier_);
  }

  bool is_ordered(Stamp stamp, uint32_t thread) const {
    if (is_settled(stamp)) return true;
    if (stamp < block_start_ || stamp >= in_flight_bit) return false;
    const uint32_t other = thread_of(stamp);
    return other == thread || (now_ != last_barrier_ && other / warp_lanes == thread / warp_lanes &&
                               stamp < lane_clocks_[thread][other % warp_lanes]);
  }

  void require_order(Stamp earlier, const char* kind, Access access, Site site) const;
  Stamp tick();

  // These are times, shifted as in a stamp.
  Stamp now_ = 0;
  Stamp block_start_ = 0;
  Stamp last_barrier_ = 0;
  std::vector<Stamp> block_starts_;
  /// A vector clock for each thread: up to when each lane of its warp is ordered before it.
  std::vector<std::array<Stamp, warp_lanes>> lane_clocks_;
};

}  // namespace anyshape::ptx
