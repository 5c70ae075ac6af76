#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "module/program.h"
#include "runtime/devices/device.h"
#include "runtime/exec/formulas.h"
#include "runtime/memory/arena.h"

namespace anyshape::runtime {

/// A module::Address at one size.
struct SizedAddress {
  int buffer = -1;  ///< The buffer that its offsets count from; −1 is the arena.
  bool is_written = false;
  int64_t offset = 0;
  int64_t first_byte = 0;
  int64_t end_byte = 0;
};

/// A segment with all its expressions evaluated for one set of sizes.
struct SizedSegment {
  std::vector<Work> dispatches;
  /// The argument blocks of all dispatches, with their scalars filled in.
  std::vector<std::byte> arguments;
  std::vector<SizedAddress> addresses;  ///< Of each dispatch that has tasks, in turn.
  std::vector<int64_t> arena_sizes;
  std::vector<int64_t> arena_offsets;
  int64_t arena_bytes = 0;
  int64_t scratch_bytes = 0;  ///< For each thread.

  // Room to work in.
  std::vector<int64_t> slots;
  std::vector<Access> accesses;
};

/// Where a run's memory is, and where its commands go.
struct Setting {
  Device& device;
  Queue& queue;
  const RunOptions& options;
  std::span<uint64_t> starts;  ///< Of each of the Plan's buffers that is not in the arena.
};

/// Dispatches that run one after another, and share the arena.
class Segment {
 public:
  /// The arguments must outlive this, and the Plan must have been verified.
  Segment(const module::Plan& plan, int first, int end,
          std::span<const module::KernelEntry> kernels, const Symbols& symbols);

  const Formulas& formulas() const { return formulas_; }

  /// Places the arena only if its buffers have other sizes than in `latest`, which may be null.
  void size(std::span<const int64_t> symbol_values, SizedSegment& sized,
            const SizedSegment* latest) const;
  int64_t peak_live_bytes(const SizedSegment& sized) const {
    return arena_.peak_live_bytes(sized.arena_sizes);
  }

  void launch(SizedSegment& sized, uint64_t arena, const Setting& setting) const;

 private:
  // A new shape is evaluated with cold CPU caches, which are full of weights, so all that it reads
  // is kept in a few flat arrays.
  struct AddressSlots {
    int arena_position;  ///< Or −1.
    int buffer;          ///< As in SizedAddress.
    bool is_written;
    Bytecode::Slot offset, first_byte, end_byte;
  };
  struct ScalarSlot {
    module::ArgumentLayout::Scalar place;
    Bytecode::Slot value;
  };
  struct DispatchSlots {
    int kernel;
    size_t argument_offset, argument_bytes;
    size_t first_address, address_count, first_scalar, scalar_count;
    Bytecode::Slot tasks, scratch_bytes, iterations, operations, bytes_read, bytes_written;
  };

  void place_arena(const Values& values, SizedSegment& sized, const SizedSegment* latest) const;
  void size_dispatch(size_t position, const Values& values, SizedSegment& sized) const;

  std::span<const module::Dispatch> dispatches_;
  size_t first_;
  Formulas formulas_;
  std::vector<DispatchSlots> slots_;
  std::vector<AddressSlots> addresses_;
  std::vector<ScalarSlot> scalars_;
  Formulas::Slots arena_sizes_;
  size_t argument_bytes_ = 0;
  ArenaPlanner arena_;
};

/// Waits for the queue, and throws an `invalid_input` error if a kernel of `plan` met a bad index.
void finish(Queue& queue, const module::Plan& plan);

}  // namespace anyshape::runtime
