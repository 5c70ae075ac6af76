#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/exec/run_options.h"

namespace anyshape::runtime {

class Budget;

/// One limit on the memory of all of a model's runs: those in flight, and the workspaces that
/// finished ones have kept for reuse. Kept workspaces are stored here, and are evicted when a run
/// needs the room.
class MemoryLimit {
 public:
  /// 0 is no limit.
  explicit MemoryLimit(uint64_t bytes = 0) : bytes_(bytes == 0 ? UINT64_MAX : bytes) {}

  /// Frees what has been kept for `owner`.
  void release(const void* owner);

 private:
  friend class Budget;
  class Lock;
  struct Kept {
    const void* owner;
    std::shared_ptr<void> memory;
    uint64_t bytes;
  };

  bool try_grant(uint64_t bytes);
  void take_back(uint64_t bytes);

  const uint64_t bytes_;
  std::mutex mutex_;
  int fork_generation_ = 0;
  uint64_t granted_ = 0;
  std::vector<Kept> kept_;              // The oldest first.
  std::vector<const Budget*> waiting_;  // A FIFO queue.
  std::atomic<uint32_t> changes_ = 0;   // The futex that waiters sleep on.
};

/// Thrown by a run in progress that needs memory which other runs hold. It must not wait, since
/// they may be about to need what it holds, which would deadlock.
struct Crowded {};

/// One run's part of a MemoryLimit. It keeps two accounts. What the run *needs* decides whether it
/// is refused, whatever other runs do. What it *holds*, spare room included, decides who waits.
class Budget {
 public:
  explicit Budget(MemoryLimit& limit);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  /// The run's memory must have been freed or kept by now.
  ~Budget();

  bool is_limited() const { return limit_.bytes_ != UINT64_MAX; }

  /// Throws an `out_of_memory` error if the run then needs more than the whole limit.
  void charge(uint64_t bytes);
  void refund(uint64_t bytes) { needed_ -= bytes; }
  uint64_t left() const { return limit_.bytes_ - needed_; }

  /// What was last kept for `owner`, or null. It now counts as this run's.
  std::shared_ptr<void> take_kept(const void* owner);
  /// Starts the run holding `held` bytes, with `wanted` bytes reserved, if those are free and no
  /// other run is waiting.
  bool try_start(uint64_t held, uint64_t wanted);
  /// The same, but waits in line. The run must have freed what it took.
  void wait_to_start(uint64_t held, uint64_t wanted, const RunOptions& options);

  /// For more memory than the run started with. Throws Crowded.
  void hold(uint64_t bytes);
  void let_go(uint64_t bytes) { held_ -= bytes; }

  /// Ends the run, and keeps `memory`, which holds `bytes`, for the next run of `owner`.
  void keep(const void* owner, std::shared_ptr<void> memory, uint64_t bytes);

 private:
  bool try_raise_to(uint64_t bytes);
  void give_back();

  MemoryLimit& limit_;
  uint64_t needed_ = 0;
  uint64_t held_ = 0;
  uint64_t granted_ = 0;
  int fork_generation_;
};

}  // namespace anyshape::runtime
