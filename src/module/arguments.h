#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/dtype.h"

/// Kernels have the System V calling convention on every system, so that one image serves all.
#ifdef _WIN32
#define ANYSHAPE_KERNEL_CALL __attribute__((sysv_abi))
#else
#define ANYSHAPE_KERNEL_CALL
#endif

namespace anyshape::module {

/// Where a kernel finds its arguments in one block of bytes: 8-byte addresses from offset 0, then
/// scalars, each naturally aligned. The emitter and the launcher both go by it.
struct ArgumentLayout {
  struct Scalar {
    DType type = DType::i64;
    int offset = 0;
  };
  int address_count = 0;
  std::vector<Scalar> scalars;
  int bytes = 0;

  static int address_offset(int address) { return 8 * address; }
};

ArgumentLayout lay_out_arguments(int address_count, std::span<const DType> scalars);

/// What a kernel records when a data-dependent index is out of bounds. It then goes on with a
/// clamped index.
struct IndexFault {
  int64_t site = 0;  ///< 0 for none, else 1 + the position in Dispatch::index_origins.
  int64_t index = 0;
  int64_t extent = 0;
};

/// What a CPU kernel shares with the thread that calls it.
struct TaskState {
  IndexFault fault;
  /// A loop that may run for long subtracts its cost from this, at about one unit for each
  /// operation.
  int64_t fuel = INT64_MAX;
  /// Called when `fuel` falls below 0. Unless it adds more, the kernel returns with its task
  /// undone.
  void(ANYSHAPE_KERNEL_CALL* poll)(TaskState* state) = nullptr;
};

/// A CPU kernel runs one task a call. `scratch` (aligned to 64 bytes) and `state` are the calling
/// thread's own. Buffers need no alignment.
using CpuKernel = void(ANYSHAPE_KERNEL_CALL*)(const void* arguments, int64_t task, void* scratch,
                                              TaskState* state);

/// The push constants of a SPIR-V kernel start with this. Its argument block follows, or if that
/// would pass `most_push_constant_bytes`, the block's 8-byte address.
struct LaunchHeader {
  /// Of a zeroed IndexFault. The thread that first sets the low word of `site` fills in the rest.
  uint64_t fault_address = 0;
  /// Workgroup (x, y) of a grid X wide runs task `first_task` + y × X + x, if that is before
  /// `end_task`.
  uint32_t first_task = 0;
  uint32_t end_task = 0;
};

inline constexpr int most_push_constant_bytes = 128;

inline bool spills(const ArgumentLayout& layout) {
  return static_cast<int>(sizeof(LaunchHeader)) + layout.bytes > most_push_constant_bytes;
}

/// The specialisation constant that gives the 32-bit words of a kernel's workgroup memory, where
/// that depends on the run: at least a quarter of Dispatch::scratch_bytes, and at least 1.
inline constexpr uint32_t workgroup_words_constant = 0;

}  // namespace anyshape::module
