#pragma once

// The thresholds of the CPU's schedules. They decide only speed and the order of summation. Cache
// sizes come from the Machine, and the register tile's own numbers are in micro_kernel.h.

#include <cstdint>

#include "target/machine.h"

namespace anyshape::tuning {

// Maps, row kernels and stencils.

/// Enough for a thread that falls behind to be relieved, at a cost that does not show.
inline constexpr int64_t tasks_per_thread = 8;
/// A smaller task would cost more to hand out than to run.
inline constexpr int64_t least_task_elements = 4096;
/// A longer row of a map is shared between tasks.
inline constexpr int64_t longest_map_row = 8192;
/// A map takes two vectors an iteration, but only one on a row of fewer vectors than this that
/// pairs do not divide, where the tail would be much of the work.
inline constexpr int64_t least_vectors_for_ragged_pairs = 8;
/// A map that chases indices, as a walk down a tree does, is quicker without vector gathers.
inline constexpr int least_dependent_loads_for_scalars = 4;
inline constexpr int64_t interleaved_scalars = 4;
/// A map that reads across its rows does so in square tiles, if both its sides are long enough for
/// the lines that it reads to leave the L1 cache before they are used up.
inline constexpr int64_t transpose_tile = 64;
inline constexpr double least_transposed_side = 128;
/// Shuffles are quickest within this many bytes of a register.
inline constexpr int64_t transposed_register_bytes = 16;
/// A row's statistics are one long chain of dependent operations; those of a few rows can overlap.
inline constexpr int64_t interleaved_rows = 4;
/// The vector accumulators that hide the latency of a reduction along a row. A short row has
/// fewer, since they have to be combined at its end.
inline constexpr int short_row_accumulators = 2;
inline constexpr int long_row_accumulators = 4;
inline constexpr int64_t least_long_row = 128;
/// Neighbouring outputs that are computed together share loads, and hide each other's latency.
inline constexpr int64_t stencil_neighbours = 4;
/// A window of up to 5 × 5 is unrolled whole, so that its borders are tested once for all channels.
inline constexpr int64_t most_unrolled_taps = 25;
/// With more taps than this, the chain of each sum is so long that two vectors are taken at a time.
inline constexpr int64_t most_taps_for_one_vector = 9;

// GEMMs and convolutions.

/// A block of the left operand stays in the L2 cache while the panels pass through it.
inline int64_t gemm_block_elements(const target::Machine& machine) {
  return machine.l2_words() * 7 / 16;
}
/// The register tiles in a block of M. With fewer, the panels would be fetched too often; with
/// more, tasks would be too coarse to balance.
inline constexpr int64_t gemm_least_block_tiles = 16;
inline constexpr int64_t gemm_most_block_tiles = 32;
inline constexpr int64_t gemm_tasks_per_thread = 6;
/// A few microseconds' worth.
inline constexpr int64_t gemm_least_task_multiply_adds = int64_t{256} * 1024;
/// With K blocking, a task loads each block of the left operand once for all its panels. So it
/// takes up to this many, as long as that leaves each thread the given number of tasks.
inline constexpr int64_t k_blocked_most_task_panels = 8;
inline constexpr int64_t k_blocked_tasks_per_thread = 24;
/// From this K on, the divisions that find the pixel of each row of M do not show.
inline constexpr double least_k_to_flatten_rows = 512;
/// Neighbouring K indices of narrow weights may share a byte, so their decoding is unrolled.
inline constexpr int64_t panel_decoding_unroll = 4;

// Split-K.

/// A GEMM is split if it has at most this many register tiles, and so tasks, and a K so long that
/// even one tile takes tens of microseconds.
inline constexpr int64_t split_k_most_tiles = 4;
inline constexpr int64_t split_k_least_k = 16384;
/// Each piece is still worth a task.
inline constexpr int64_t split_k_least_piece = 2048;
inline constexpr int64_t split_k_most_pieces = 16;
/// The same for any other reduction. A megabyte of float32 takes one thread long enough to pay for
/// a second dispatch.
inline constexpr int64_t split_reduction_most_outputs = 8;
inline constexpr int64_t split_reduction_least_terms = int64_t{256} * 1024;
inline constexpr int64_t split_reduction_pieces = 32;

// Chains of batched contractions.

/// Each task packs its panels again. So a batch entry is divided only until each thread has the
/// least number of tasks, or the most if each of those still has rows enough to pay for packing.
inline constexpr int64_t chain_least_tasks_per_thread = 3;
inline constexpr int64_t chain_most_tasks_per_thread = 12;
inline constexpr int64_t chain_rows_worth_packing = 384;
/// Panels of more elements leave the L2 cache, and have to serve more register tiles at a time,
inline int64_t chain_cached_panel_elements(const target::Machine& machine) {
  return machine.l2_words() * 3 / 8;
}
/// but no more than this, or the scores of those rows would leave the cache instead.
inline constexpr int64_t chain_most_tiles = 4;
/// Attention takes this many keys at a time. Their scores, logits and weights for a register tile's
/// rows fit the L1 cache, and the rescaling between blocks is lost among their products.
inline constexpr int64_t attention_key_block = 256;
/// With narrower heads or fewer keys, rounding to bfloat16 would cost what the products save.
inline constexpr int64_t least_rounded_head_width = 32;
inline constexpr int64_t least_rounded_keys = 64;

// Decode attention.

/// More queries pay for packing the keys and values into panels.
inline constexpr int64_t decode_most_queries = 4;
/// Each head of a group takes a register for each vector of values.
inline constexpr int64_t decode_most_heads = 8;
inline constexpr int64_t decode_most_value_vectors = 8;
/// The keys of a task. Shorter pieces would leave more to merge, and longer ones fewer tasks.
inline constexpr int64_t decode_piece_keys = 256;

// Strips.

/// All stages of one strip share half of the L2 cache.
inline int64_t strip_elements(const target::Machine& machine) { return machine.l2_words() / 2; }
/// Few, since neighbouring strips compute their overlap twice.
inline constexpr int64_t strips_per_thread = 4;
inline constexpr int64_t least_strip_rows = 2;

// Winograd convolutions.

/// The products of one task take a quarter of the L2 cache.
inline int64_t winograd_block_elements(const target::Machine& machine) {
  return machine.l2_words() / 4;
}
/// For a task that has all the channels: its register tiles, so that each weight is used again,
inline constexpr int64_t winograd_least_block_tiles = 2;
/// unless the threads would then get fewer tasks than this.
inline constexpr int64_t winograd_tasks_per_thread = 4;

// Scan, sort and scatter.

/// The interleaved rows that a scatter takes together, and those of them that are one vector.
inline constexpr int64_t scatter_interleaved_rows = 256;
inline constexpr int64_t scatter_lanes = 16;
/// The least work of a task, in elements.
inline constexpr int64_t ordered_task_elements = 8192;
/// Scanning a row in chunks reads it twice, so that is done only with fewer rows than this.
inline constexpr int64_t scan_enough_rows = 16;
inline constexpr int64_t scan_chunk_elements = 16384;
/// The interleaved rows that are scanned together, or the elements of one that are added up.
inline constexpr int64_t scan_lanes = 32;
/// Log₂ of the length of a merge sort's first runs, which insertion sort makes.
inline constexpr int insertion_sort_level = 4;
/// A top-k keeps a heap, over runs of 2^`heap_select_level` elements, where k is at most this
/// fraction of the row and the heap, of at most `most_heap_depth` levels, stays in cache.
inline constexpr int64_t heap_select_row_fraction = 8;
inline constexpr int heap_select_level = 18;
inline constexpr int most_heap_depth = 13;
/// The elements that one item merges or copies. Each item of a merge starts with a bisection.
inline constexpr int64_t sort_item_elements = 4096;

}  // namespace anyshape::tuning
