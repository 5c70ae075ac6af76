#pragma once

// The extended instructions for asynchronous copies, which Vulkan's SPIR-V lacks. Only targets with
// `async_copy_feature` use them, so they pass from the emitter to the finaliser and no further.

#include <cstdint>

namespace anyshape::target {

inline constexpr const char* async_copy_set = "Anyshape.AsyncCopy";

/// As the statements of the same names in kernel/kernel.h. None has a result.
enum class AsyncCopy : uint32_t {
  /// Takes a pointer to four words of workgroup memory, one to device memory that is aligned to 16
  /// bytes, and a bool. If that is false, it reads nothing and writes zeros.
  copy = 1,
  commit = 2,
  wait = 3,  ///< Takes a constant: the groups that may stay unfinished.
};

}  // namespace anyshape::target
