#pragma once

// The thresholds of graph/simplify/ and graph/layout/. They decide only speed and compile time.

#include <cstddef>

namespace anyshape::tuning {

/// Limits of constant folding. Anything larger is left to a compiled kernel in the prepare Plan.
inline constexpr double most_folded_bytes = 64 * 1024;
inline constexpr double most_folded_iterations = 64 * 1024;
/// Larger constants are equal only if they are the same memory, so that weights are never read.
inline constexpr size_t most_compared_bytes = 256;

/// A user that loads from the parts of a Concat needs a predicated load for each of them, at every
/// element.
inline constexpr size_t most_read_concat_parts = 4;

}  // namespace anyshape::tuning
