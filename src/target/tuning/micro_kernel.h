#pragma once

// The sizes of the GEMM micro-kernel and of its K blocks that neither the Machine nor the tile
// operation gives. Any value gives right results.

#include <cstdint>

namespace anyshape::tuning {

// A CPU's register tile.

/// Each row takes an address register, and each height up to the limit is generated.
inline constexpr int most_micro_kernel_rows = 8;
/// The usual panel is one vector wide for this many registers: six accumulators, the vector of the
/// panel itself, and one to spare.
inline constexpr int registers_per_panel_vector = 8;
/// A core starts two multiply-adds a cycle, and each takes four cycles.
inline constexpr int64_t accumulators_to_hide_latency = 8;
/// A panel of another width than the usual one has to take less than this share of its time.
inline constexpr double other_panel_width_time = 0.97;
/// The height of a tile that keeps quantised weights, their scales or the intermediate results of a
/// costly tile operation in registers.
inline constexpr int64_t rows_beside_quantized_weights = 4;

/// K indices in one iteration of the micro-kernel's loop, where each costs one instruction an
/// accumulator. That is enough for the loop's counting not to show, and more would slow compiling.
inline constexpr int64_t micro_kernel_k_unroll = 2;
/// The same where weights are decoded, since neighbours along K may share a byte.
inline constexpr int64_t decoding_k_unroll = 4;
/// An innermost reduction axis of up to this length costs less unrolled than its loop would.
inline constexpr int64_t longest_unrolled_k_axis = 7;
/// Panels of narrow weights are prefetched this many iterations ahead.
inline constexpr int64_t narrow_panel_prefetch_iterations = 16;
/// The same where an iteration is a block of 4-bit weights.
inline constexpr int64_t prefetched_blocks = 24;

/// Up to this K, storing the accumulators and loading them for the epilogue would show, so the
/// epilogue works on the registers.
inline constexpr int64_t longest_k_for_register_epilogue = 128;
/// Such an epilogue is generated for each height of tile, so it has to be small.
inline constexpr int most_register_epilogue_nodes = 16;

// K blocking on a CPU.

/// A panel is read whole if this many fit the L2 cache, which also has to hold a block of rows.
inline constexpr int64_t whole_panels_in_l2 = 8;
/// A K block of a longer panel has this percentage of that size.
inline constexpr int64_t k_block_percent = 75;
/// A block of whole reduction axes may be this many times shorter. With still shorter ones, adding
/// each block's accumulators to the result would take too much of the time.
inline constexpr int64_t most_k_block_shortfall = 8;

// A GPU's workgroup tile.

/// The columns of a panel. Wider ones would leave too few rows to a workgroup's threads.
inline constexpr int64_t narrowest_workgroup_panel = 16;
inline constexpr int64_t widest_workgroup_panel = 64;
/// With fewer rows or columns than this, a cooperative matrix would be nearly all padding.
inline constexpr int64_t least_matrix_side = 4;

}  // namespace anyshape::tuning
