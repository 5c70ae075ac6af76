#pragma once

// The thresholds of a GPU's schedules. They decide only speed and the order of summation. The
// limits of a workgroup come from the Machine.

#include <cstdint>

namespace anyshape::tuning {

// Maps.

/// Shorter contiguous runs are not worth a second body for their tails, or a transpose's barrier.
inline constexpr double gpu_least_contiguous_run = 16;
/// A subgroup reads one row of a transpose's tile, and writes one of its columns.
inline constexpr int64_t gpu_transpose_tile = 32;

// Reductions, and stages that share rows.

/// A reduction that is expected to be no longer is left to one thread. The limit is lower along a
/// row, where neighbouring threads would then not read neighbouring elements.
inline constexpr double gpu_longest_serial_column = 64;
inline constexpr double gpu_longest_serial_row = 16;
/// Within a row kernel, a reduction no longer than this is quicker in one thread than through a
/// barrier.
inline constexpr double gpu_longest_serial_statistic = 8;
/// A longer reduction is split between workgroups, and a second dispatch combines their results.
inline constexpr int64_t gpu_longest_unsplit_row = int64_t{32} * 1024;
inline constexpr int64_t gpu_longest_unsplit_column = int64_t{4} * 1024;
/// The pieces that a reduction of just that length gets, and the most that any does.
inline constexpr int64_t gpu_least_reduction_pieces = 8;
inline constexpr int64_t gpu_most_reduction_pieces = 1024;
/// The outputs of a workgroup that reduces across rows: a subgroup's coalesced load.
inline constexpr int64_t gpu_columns_per_workgroup = 32;
/// A workgroup for a short row still fills a subgroup.
inline constexpr int64_t gpu_least_row_threads = 32;
/// A row of several stages stays in one workgroup only within these limits. More iterations of one
/// thread leave the device idle, and more workgroup memory costs occupancy.
inline constexpr int64_t gpu_most_row_iterations = int64_t{8} * 1024;
inline constexpr int64_t gpu_most_row_bytes = int64_t{16} * 1024;

// GEMMs, convolutions and attention.

/// Up to this many rows or queries, a product is bound by reading its columns, and tiles would be
/// mostly idle.
inline constexpr int64_t gpu_most_untiled_rows = 4;
/// A workgroup's tile in M. The tall one reads the panels half as often, which pays from the given
/// K on, as long as each compute unit still gets the given number of tiles.
inline constexpr int64_t gpu_tile_rows = 64;
inline constexpr int64_t gpu_tall_tile_rows = 128;
inline constexpr double gpu_tall_tile_least_k = 128;
inline constexpr int64_t gpu_tall_tiles_per_compute_unit = 2;
/// The K indices that a workgroup brings into its memory at a time.
inline constexpr int64_t gpu_tile_k = 16;
/// The K tiles in flight: the next is loaded into registers while one is multiplied.
inline constexpr int64_t gpu_pipeline_depth = 2;
/// The most registers that such loads may hold. More would cost occupancy, which hides latency too.
inline constexpr int64_t gpu_most_pipeline_registers = 48;
/// The K loop is unrolled until an iteration has this many multiply-adds, among which its counting
/// is lost. A shorter K than the least is not worth the longer code.
inline constexpr int64_t gpu_multiply_adds_per_iteration = 128;
inline constexpr double gpu_least_unrolled_k = 64;
/// The columns of a subgroup's part of the tile. A squarish part reads least workgroup memory.
inline constexpr int64_t gpu_subgroup_tile_columns = 32;
/// The threads that reduce one row's statistic, in a softmax that is fused into a product.
inline constexpr int64_t gpu_threads_per_statistic = 16;

/// In decode attention, the threads that share a key: together they read two sectors at a time.
inline constexpr int64_t gpu_decode_threads_per_key = 4;
inline constexpr int64_t gpu_decode_loads_in_flight = 4;
inline constexpr int64_t gpu_decode_statistic_threads = 8;
/// What a group of heads may have, for all its stages to fit into the least workgroup memory:
/// heads, elements of their queries, and scores.
inline constexpr int64_t gpu_decode_most_heads = 8;
inline constexpr int64_t gpu_decode_group_elements = 1024;
inline constexpr int64_t gpu_decode_most_scores = 512;
/// Long pieces of keys leave less to merge. They are taken once each compute unit gets a few.
inline constexpr int64_t gpu_decode_longest_piece = 128;
inline constexpr int64_t gpu_decode_pieces_per_unit = 2;

/// In flash attention, the threads that share a query. Each takes a vector of a block's keys.
inline constexpr int64_t gpu_attention_threads_across = 16;
/// The sums of longer values would not stay in registers.
inline constexpr int64_t gpu_attention_most_values = 128;
/// The elements of values that fit into workgroup memory beside a block's weights.
inline constexpr int64_t gpu_attention_staged_values = 1024;

/// Split-K costs a second dispatch, so it needs a long K, and pieces that are long themselves.
inline constexpr int64_t gpu_split_k_least_k = 2048;
inline constexpr int64_t gpu_split_k_least_piece = 512;
inline constexpr int64_t gpu_split_k_most_pieces = 8;

/// The kernel for few rows takes this many in a workgroup. It makes many more workgroups than tiles
/// do, which pays for reading the columns up to four times.
inline constexpr int64_t gpu_few_rows_tile = 8;
inline constexpr int64_t gpu_most_few_rows = 4 * gpu_few_rows_tile;
/// It takes more rows too, if tiles would give work to fewer than one in this many compute units.
inline constexpr int64_t gpu_few_rows_idle_units = 2;
/// The most threads that share the K of one of its results, and the range of K that suits them.
inline constexpr int64_t gpu_few_rows_k_threads = 32;
inline constexpr int64_t gpu_few_rows_least_k = 2 * gpu_few_rows_k_threads;
inline constexpr int64_t gpu_few_rows_most_k = int64_t{32} * 1024;
/// Its workgroups are as narrow as fills a memory sector, since more of them keep a device busier.
inline constexpr int64_t gpu_sector_bytes = 32;
/// With one row there is little arithmetic between loads, so several are in flight.
inline constexpr int64_t gpu_gemv_loads_in_flight = 4;
/// For weights in words, an iteration takes up to this many vectors of them, as long as that leaves
/// at most the given share of the threads' iterations idle.
inline constexpr int64_t gpu_gemv_words_in_flight = 8;
inline constexpr double gpu_gemv_most_idle_share = 0.2;

// Scan, sort and scatter.

/// The elements that a thread scans in its registers.
inline constexpr int64_t gpu_scan_thread_elements = 8;
/// The interleaved rows of a workgroup, so that neighbouring threads read neighbouring elements.
inline constexpr int64_t gpu_scan_interleaved_rows = 16;
/// Scanning a row in chunks reads it twice, so that is done only to reach this many workgroups, or
/// to keep each within the given number of tiles.
inline constexpr int64_t gpu_scan_enough_workgroups = 1024;
inline constexpr int64_t gpu_scan_most_chunk_tiles = 1024;
/// Log₂ of the 64-bit words in a bitonic sort's tile: 8 KiB of workgroup memory.
inline constexpr int gpu_bitonic_tile_level = 10;
/// The elements that a thread merges, after the bisection that finds where it starts.
inline constexpr int64_t gpu_merge_thread_elements = 16;
/// One thread applies a row's updates in turn if they are no more than the rows, which then keep
/// the device busy, or than the first of these; never if more than the second. Else they are
/// sorted.
inline constexpr int64_t gpu_scatter_always_serial = 1024;
inline constexpr int64_t gpu_scatter_longest_serial = 8192;
/// The sorted updates that a thread combines at each level of a reducing scatter.
inline constexpr int64_t gpu_scatter_fan_in = 64;

}  // namespace anyshape::tuning
