#pragma once

// Asynchronous copies from device memory into workgroup memory. A copy lands at any time up to the
// `wait` that covers its group. Only then may its own thread read the bytes, and others after a
// further barrier.

#include "kernel/kernel.h"

namespace anyshape::kernel {

/// What one `copy` moves. Both its ends lie at multiples of this in their buffers.
inline constexpr int copy_bytes = 16;

/// Whether a copy can fill with what `load` gives where its guards fail: zeros, or any whole word.
inline bool can_fill(const tensor::Scalar& load) {
  return load->bits == 0 || size_of(load->type) == 4;
}

Statement copy(int buffer, sym::Expr index, tensor::Scalar first);
/// Whether its source's guards are known to fail, so that the load has become its fill.
inline bool only_fills(const Statement& copy) {
  return copy.stored->op == tensor::ScalarOp::constant;
}
Statement commit_copies();
Statement wait_for_copies(sym::Expr unfinished_groups);

/// What is wrong with a `copy` statement, whose buffers exist; empty if nothing is.
std::string_view copy_problem(const Kernel& kernel, const Statement& copy);

}  // namespace anyshape::kernel
