#pragma once

// The thresholds of graph/fuse/. They decide only speed and compile time, never a result's meaning.

#include <cstddef>

namespace anyshape::tuning {

/// The most scalar operations in a body after inlining. This keeps inlining linear in the length
/// of a chain, and kernels of a size that compiles quickly.
inline constexpr int most_inlined_nodes = 256;

/// Generating a kernel takes time quadratic in its stages, so a longer run of them is cut.
inline constexpr size_t most_fused_stages = 32;

/// A value that later kernels read too joins a row kernel only if its part of a row is no longer.
/// Otherwise a kernel of its own shares it between threads better.
inline constexpr double longest_also_stored_row = 8192;

/// Decode attention keeps a few queries in a GPU's workgroup memory, and unrolls along them.
inline constexpr int widest_decoded_head = 512;

/// With more transformed weights than this, threads share a Winograd convolution by output channel.
/// Each would then transform the same input, so the input transforms get a kernel of their own.
inline constexpr double most_weights_with_fused_input_transform = 256 * 1024;

/// Images with a shorter side are in cache anyway, and have too few rows to share as strips.
inline constexpr double least_strip_image_side = 24;
/// Every thread reads all the weights for each strip, so they have to stay in its cache.
inline constexpr double most_strip_weights = 32 * 1024;

}  // namespace anyshape::tuning
