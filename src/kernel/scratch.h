#pragma once

#include <map>

#include "kernel/kernel.h"

namespace anyshape::kernel {

/// A private buffer is followed by this many spare bytes, so that a vector which starts inside it
/// can be read and written back whole.
inline constexpr int64_t private_slack_bytes = 256;

/// Where a CPU kernel's private buffers lie. Small ones of constant size are on the stack, where
/// they can become registers. The others are carved from the thread's scratch block, where a
/// buffer's space is reused once its scope has ended.
struct ScratchLayout {
  std::map<int, sym::Expr> byte_offsets;  ///< By buffer; none for one on the stack.
  sym::Expr bytes;
};

ScratchLayout lay_out_scratch(const Kernel& kernel);

}  // namespace anyshape::kernel
