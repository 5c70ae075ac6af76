#pragma once

#include "ptx/kernel.h"
#include "ptx/memory.h"

namespace anyshape::ptx {

/// The cp.async of one thread that it has not waited for, oldest first.
struct PendingCopies {
  struct Copy {
    uint64_t group = 0;
    uint32_t line = 0;
    uint64_t to = 0;
    uint32_t bytes = 0;
    const std::byte* from = nullptr;
    uint32_t source_bytes = 0;  ///< Zeros follow.
  };

  std::vector<Copy> copies;
  uint64_t committed_groups = 0;
};

/// Up to 32 threads, each with its own program counter, as on sm_70 and later. The lanes at the
/// lowest counter run together, which brings them back together after most branches.
class Warp {
 public:
  Warp(const Kernel& kernel, Memory& memory, uint32_t index);

  /// Puts `lanes` at the kernel's start.
  void start(Mask lanes);
  /// Runs until each lane has exited or waits at a barrier. Throws a Fault if lanes wait for each
  /// other for ever.
  void run();

  Mask at_barrier() const { return at_barrier_; }
  void pass_barrier() { resume(at_barrier_); }
  /// Where a lane that is not running waits.
  const Instruction& instruction_of(int lane) const {
    return kernel_.instructions[counters_[lane]];
  }

  // For instructions.
  uint32_t index() const { return index_; }
  Memory& memory() { return memory_; }
  PendingCopies& pending_copies(int lane) { return pending_copies_[lane]; }
  Site site(int lane) const { return {index_ * warp_lanes + lane, line_}; }

  uint64_t get(Register from, int lane) const {
    const uint64_t low = rows_[from.row][lane];
    return from.is_wide() ? low | uint64_t{rows_[from.row + 1][lane]} << 32 : low;
  }
  void set(Register to, int lane, uint64_t value) {
    rows_[to.row][lane] = value;
    if (to.is_wide()) rows_[to.row + 1][lane] = value >> 32;
  }
  uint64_t get(const Address& address, int lane) const {
    const uint64_t sum = get(address.base, lane) + address.offset;
    return address.base.is_wide() ? sum : static_cast<uint32_t>(sum);
  }
  void compute(const Instruction& instruction, Mask mask);

 private:
  void run_together(uint32_t counter, Mask lanes, uint32_t next_other);
  Mask guarded(const Instruction& instruction, Mask lanes) const;
  void move(Mask lanes, uint32_t counter);
  void resume(Mask lanes);
  /// Runs each collective or aligned instruction for which all lanes have arrived.
  void complete_meetings();
  Mask awaited_by(int lane) const;
  Mask arrived_for(int lane) const;
  void exchange(Mask members);

  const Kernel& kernel_;
  Memory& memory_;
  uint32_t index_;
  std::vector<Row> rows_;
  std::array<uint32_t, warp_lanes> counters_{};
  std::array<PendingCopies, warp_lanes> pending_copies_;
  uint32_t line_ = 0;
  Mask living_ = 0;
  Mask at_meeting_ = 0;
  Mask at_barrier_ = 0;
};

}  // namespace anyshape::ptx
