#pragma once

// The thresholds by which `select` chooses an algorithm and a packed form for a contraction.
// Limits that guard accuracy are not here: they stand beside the algorithm that needs them.

#include <cstdint>

namespace anyshape::tuning {

/// With fewer channels than this, a convolution reads a padded copy of its input in any layout,
/// since a test of the borders for each tap would cost more than the tap. Nor is so short a K worth
/// packing into words.
inline constexpr int64_t few_channels = 16;

// Panels as two streams (graph/select/streams.h).

/// Smaller weights stay in cache, where a second stream gains nothing.
inline constexpr double least_streamed_weights = 64 * 1024;
/// A shorter stream ends before the hardware's prefetcher has gained from it.
inline constexpr int64_t least_stream_elements = 2048;

// Narrow weights (graph/quantize/).

/// Fewer 8-bit weights stay in the cache as float32, and decoding them would only take time.
inline constexpr double least_narrow_weights = 16 * 1024;
/// A scale or a zero point that is the same for fewer K indices than this takes about as much
/// memory as the weights, and is not stored apart from them.
inline constexpr int64_t least_quantization_block = 8;

// Products on 16 bits (graph/quantize/fixed_point.h and bfloat16_dots.h).

/// With a shorter K, scaling the sums would cost what the products save. With fewer columns,
/// rounding the rows would.
inline constexpr int64_t least_rounded_k = 64;
inline constexpr int64_t least_rounded_columns = 64;
/// The same for a convolution with a window, whose rows of int16 hold each pixel several times.
inline constexpr int64_t least_int16_columns_under_window = 128;
/// In bfloat16 such a convolution gains from this many channels on either side.
inline constexpr int64_t least_bfloat16_channels = 16;

// Tile operations with a caveat (tiles/x86/).

/// With a shorter K or fewer columns, the sums of the cross terms would cost more than Winograd's
/// inner product saves.
inline constexpr int64_t least_side_for_inner_product = 128;
/// A saturating dot product of bytes is about 1.3 times as fast as the next best, so it still pays
/// with one extra K index for this many.
inline constexpr int64_t k_indices_per_extra_index = 6;
/// Their number is rounded up to a multiple of this, so that GEMMs of one shape mostly share a
/// kernel. It has to be a multiple of 4.
inline constexpr int64_t extra_k_index_multiple = 16;

// The cost model of Winograd convolution (graph/select/winograd_stages.h).

/// How fast a core streams weights from memory.
inline constexpr double streamed_bytes_per_cycle = 3.6;
/// The share of its nominal rate that a dot product reaches if another instruction accumulates it.
inline constexpr double speed_with_separate_addition = 0.7;
/// The vector multiply-adds that a core starts in a cycle.
inline constexpr double multiply_adds_per_cycle = 2;
/// What the input or output transforms cost for one vector of channels at one point of a tile.
inline constexpr double cycles_per_transformed_vector = 5;
/// With fewer vectors of input channels, the transforms outweigh the products that they save.
inline constexpr double least_winograd_channel_vectors = 2;
/// With a dot product of bytes, a direct convolution reads the layer before as it lies. It was
/// measured to be this much further ahead of Winograd's algorithm on int16 than the model says.
inline constexpr double byte_dots_lead_over_winograd = 1.5;
/// A larger tile rounds worse, so it has to take less than this share of a smaller one's time.
inline constexpr double larger_winograd_tile_time = 0.9;

}  // namespace anyshape::tuning
