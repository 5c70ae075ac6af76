#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "module/program.h"
#include "runtime/arena.h"
#include "runtime/device.h"
#include "runtime/inputs.h"
#include "runtime/tape.h"

namespace anyshape::runtime {

/// A module::Address at one size. It counts from the start of its buffer, or else of the arena.
struct SizedAddress {
  int64_t offset = 0;
  int64_t first_byte = 0;
  int64_t end_byte = 0;
  bool is_written = false;
};

/// A Plan at one size of its inputs: only numbers are left.
struct SizedPlan {
  std::vector<int64_t> symbol_values;
  std::vector<std::vector<int64_t>> output_shapes;
  std::vector<int64_t> output_bytes;
  std::vector<Work> dispatches;
  /// The argument blocks of all dispatches, with their scalars filled in.
  std::vector<std::byte> arguments;
  std::vector<SizedAddress> addresses;  ///< Of each dispatch in turn.
  std::vector<int64_t> arena_sizes;
  int64_t arena_bytes = 0;
  int64_t scratch_bytes = 0;  ///< For each thread.
};

/// Turns a Plan into SizedPlans. It needs no device, so it serves for any target.
class Sizer {
 public:
  /// The arguments must outlive this, and the Plan must have been verified.
  Sizer(const module::Plan& plan, std::span<const module::KernelEntry> kernels,
        const module::Signature& signature, int threads);

  const InputBinder& binder() const { return binder_; }

  /// Runs the checks. `symbol_values` are as the binder gives them.
  SizedPlan size(std::span<const int64_t> symbol_values) const;

  /// Where a dispatch's block starts in `SizedPlan::arguments`.
  size_t argument_offset(size_t dispatch) const { return dispatches_[dispatch].argument_offset; }
  int64_t peak_live_bytes(const SizedPlan& sized) const {
    return arena_.peak_live_bytes(sized.arena_sizes);
  }

 private:
  using Slots = std::vector<Tape::Slot>;
  struct CheckSlots {
    Tape::Slot condition;
    Slots values;
  };
  struct AddressSlots {
    Tape::Slot offset, first_byte, end_byte;
  };
  struct DispatchSlots {
    size_t argument_offset;
    std::vector<AddressSlots> addresses;
    Slots scalars;
    Tape::Slot tasks, scratch_bytes, turns, operations, bytes_read, bytes_written;
  };
  class Values;

  Slots add(const std::vector<sym::Expr>& exprs);
  void run_checks(const Values& values) const;
  void size_dispatches(const Values& values, std::span<const int64_t> arena_offsets,
                       SizedPlan& sized) const;

  const module::Plan& plan_;
  std::span<const module::KernelEntry> kernels_;
  InputBinder binder_;
  int threads_;
  Tape tape_;
  Tape::Slot threads_slot_;
  Slots symbols_;
  std::vector<CheckSlots> checks_;
  std::vector<Slots> output_shapes_;
  Slots arena_sizes_;
  std::vector<int> arena_position_;  ///< Of each buffer, or −1.
  std::vector<DispatchSlots> dispatches_;
  size_t argument_bytes_ = 0;
  ArenaPlanner arena_;
};

}  // namespace anyshape::runtime
