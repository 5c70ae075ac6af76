#pragma once

// A flat Program's run at one size, written out as calls on blocks of memory. Unlike the runtime it
// gives each buffer a block of its own, so that whatever plays it can watch the space between them.

#include <span>
#include <vector>

#include "module/program.h"

namespace anyshape::testing {

/// What memory holds before it is written: a NaN as a float, and no valid bool.
inline constexpr std::byte poison{0xFF};

struct Trace {
  struct Block {
    std::vector<std::byte> bytes;
    bool is_read_only = false;
  };
  struct Address {
    int block = 0;
    int64_t byte_offset = 0;
    /// The range that the Plan declares, from the start of the block.
    int64_t first_byte = 0;
    int64_t end_byte = 0;
    bool is_written = false;
  };
  struct Call {
    int kernel = 0;
    std::vector<Address> addresses;
    std::vector<int64_t> scalars;
    int64_t tasks = 0;
    int64_t scratch_bytes = 0;
    int64_t iterations = 0;
  };
  struct Output {
    DType type = DType::f32;
    std::vector<int64_t> shape;
    int block = 0;
  };

  std::vector<Block> blocks;
  std::vector<Call> calls;  ///< The prepare Plan's, then the run's; none without tasks.
  std::vector<Output> outputs;

  std::vector<Array> output_arrays() const;
};

Trace trace_program(const module::Program& program, std::span<const Array> inputs, int threads);

/// The kernel's argument block, given the address at which each block starts.
std::vector<std::byte> pack_arguments(const module::Program& program, const Trace::Call& call,
                                      std::span<const uint64_t> block_addresses);

}  // namespace anyshape::testing
