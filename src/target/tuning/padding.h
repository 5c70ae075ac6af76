#pragma once

// How the loop-nest generator pads a kernel's own buffers. This decides only speed.

#include <cstdint>

namespace anyshape::tuning {

/// On a CPU, padded rows start at multiples of this.
inline constexpr int64_t row_alignment_bytes = 64;
/// Rows this far apart, or a multiple of it, compete for a few sets of the L1 cache.
inline constexpr int64_t critical_stride_bytes = 1024;

/// Of a GPU's workgroup memory.
inline constexpr int64_t workgroup_banks = 32;
/// A row of workgroup memory that is at least this long is taken to be read as vectors.
inline constexpr int64_t least_vector_row = 64;

}  // namespace anyshape::tuning
