#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "kernel/kernel.h"
#include "module/arguments.h"

namespace anyshape::kernel {

/// A block of device memory, which lasts from one dispatch to the next.
struct DeviceBlock {
  std::span<std::byte> bytes;
  std::vector<bool> is_written;  ///< For each byte.
};

/// A buffer argument, with the range of its block that the dispatch declares.
struct DeviceAddress {
  DeviceBlock* block = nullptr;
  int64_t byte_offset = 0;
  int64_t first_byte = 0;
  int64_t end_byte = 0;
  bool is_written = false;
};

enum class Accuracy {
  ieee,
  /// The worst that Vulkan allows. A quotient is 2.5 ULP off and a root up to 6.5, on a side that
  /// its operands choose, and that of doubles is no better than that of floats. Where Vulkan sets
  /// no bound, as for a divisor of 0 or beyond 2^126, the result is junk. multiply_add rounds
  /// twice, and all arithmetic flushes denormals.
  worst,
};

struct Dispatch {
  std::vector<DeviceAddress> addresses;
  std::vector<int64_t> scalars;
  int64_t tasks = 1;
  int64_t workgroup_bytes = 0;
  int lanes = 32;  ///< Of a subgroup; at least 4.
  Accuracy accuracy = Accuracy::ieee;
};

struct Outcome {
  module::IndexFault fault;
  int64_t iterations = 0;  ///< The most that one thread took in all serial loops together.
};

/// Runs a kernel that has threads, and throws an `internal` error at the first fault of a kind that
/// one GPU may hide and another show:
///
/// - two threads that touch one word of workgroup memory with no barrier between, or one element of
///   device memory in the whole dispatch, where either writes;
/// - a barrier that not all threads reach, or a matrix that only part of a subgroup names;
/// - an access outside a buffer or its declared range, or a write to a range that is only read;
/// - an index that divides by zero, or that leaves 32 bits without holding anything of 64;
/// - a use of unwritten memory. Tiles compute junk from their padding and then drop it, so such a
///   read only poisons what comes of it. The fault is for that to reach device memory or an index.
Outcome interpret(const Kernel& kernel, const Dispatch& dispatch);

/// What one workgroup would ask of a GPU's memory. An access is one load or store of a subgroup of
/// consecutive threads, and device memory moves in sectors of 32 bytes.
struct Traffic {
  int64_t accesses = 0;    ///< To device memory.
  int64_t bytes_used = 0;  ///< By those. A byte that several threads of an access want counts once.
  int64_t bytes_fetched = 0;  ///< The whole sectors that they touch.
  int64_t bytes_stored = 0;
  /// The worst bank conflict in workgroup memory: the most words that one access wants from one of
  /// the 32 banks.
  int64_t bank_ways = 0;
  int64_t multiply_adds = 0;  ///< In sums of products.
  int64_t operand_bytes = 0;  ///< Loaded from device memory up to the last of those.
};

/// Runs one of the dispatch's tasks, with the same checks.
Traffic measure(const Kernel& kernel, const Dispatch& dispatch, int64_t task);

}  // namespace anyshape::kernel
