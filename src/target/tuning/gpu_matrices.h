#pragma once

// The tiles of the kernels on a GPU's matrix units. Any value gives right results. The sweep of the
// hardware check times them.

#include <array>
#include <cstdint>

namespace anyshape::tuning {

/// A workgroup's part of a product.
struct MatrixTile {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t k = 0;       ///< The most K indices that it stages at a time.
  int64_t stages = 0;  ///< The K tiles in its ring, where copies are asynchronous.
  /// A run takes it only if there are then this many workgroups for each 4 compute units.
  int64_t least_fill = 0;

  bool operator==(const MatrixTile&) const = default;
};

/// A larger tile loads less for each product, and a smaller one keeps more compute units busy. A
/// run takes the first that fits the workgroup's memory and fills the device, or else the last.
inline constexpr auto matrix_tiles = std::to_array<MatrixTile>({
    {128, 128, 32, 4, 6},
    {64, 64, 64, 3, 3},
    {32, 32, 128, 3, 3},
    {16, 16, 128, 4, 0},
});
/// Of a product that takes a softmax as it fetches its rows.
inline constexpr MatrixTile matrix_tile_after_softmax{64, 64, 32, 2};
/// Without asynchronous copies a K tile waits in registers, which hold no more than this.
inline constexpr int64_t most_matrix_tile_k_in_registers = 32;

/// In flash attention on matrices, the keys of a block.
inline constexpr int64_t matrix_attention_keys = 64;
/// The same where matrices are opaque, and the queries that a workgroup may take, the most first.
inline constexpr int64_t opaque_matrix_attention_keys = 32;
inline constexpr auto opaque_matrix_attention_queries = std::to_array<int64_t>({64, 32});
/// A subgroup takes two matrices of queries, and so loads half as many keys and values for each, if
/// the values are no longer than this and each compute unit still gets this many workgroups.
inline constexpr int64_t matrix_attention_tall_most_values = 64;
inline constexpr int64_t matrix_attention_tall_fill = 1;
/// A loop that never has this many iterations is not worth a second body for its last.
inline constexpr int64_t least_peeled_iterations = 9;

}  // namespace anyshape::tuning
