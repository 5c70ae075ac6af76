#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/dtype.h"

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

/// What a kernel writes when it meets an index outside its table. It goes on with a clamped one.
struct IndexFault {
  int64_t site = 0;  ///< 0 for none, else 1 + the position in Dispatch::index_origins.
  int64_t index = 0;
  int64_t extent = 0;
};

/// A CPU kernel runs one task a call. `scratch` (aligned to 64 bytes) and `fault` are the calling
/// thread's own. Buffers need no alignment.
using CpuKernel = void (*)(const void* arguments, int64_t task, void* scratch, IndexFault* fault);

}  // namespace anyshape::module
