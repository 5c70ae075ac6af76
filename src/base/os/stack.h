#pragma once

#include <cstddef>
#include <functional>

namespace anyshape::os {

/// As much as a main thread usually has, which is what LLVM and the drivers are tested with.
inline constexpr size_t full_stack_bytes = size_t{8} << 20U;

/// Calls `body` on this thread, with megabytes of stack to spare however small the thread's own is.
/// It is for the edge of the API and the start of a thread. Throws what `body` does, and
/// `out_of_memory`.
void with_ample_stack(const std::function<void()>& body);

}  // namespace anyshape::os
