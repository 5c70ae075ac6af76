#pragma once

#include <optional>

#include "target/target.h"
#include "tensor/function.h"

namespace anyshape::graph {

/// If `op` is a dense 3×3 convolution with constant, learned weights (see graph/select/filters.h)
/// that Winograd's algorithm does faster, adds that and gives its result. The computes, each
/// reading the one before:
///
///   two transforms    [tile, a, b, input channel]   each tile of the input, with its border
///   a contraction     [tile, a, b, output channel]  with the transformed weights
///   two transforms    [tile, y, x, output channel]
///   an index map      `op`'s shape                  puts the tiles side by side
///
/// The algorithm spreads the rounding error of a tile's largest pixel, and any NaN, over all its
/// outputs. So the last transform selects direct sums for a tile whose pixels are not all finite
/// and of like magnitude (see graph/select/uneven_tiles.h). With `fast_precision` the
/// contraction may be on int16 (see graph/quantize/fixed_point.h).
std::optional<tensor::Value> add_winograd(tensor::Function& function, const tensor::Op& op,
                                          const target::Target& target, bool fast_precision);

/// What the last transform takes in place of its own result.
struct DirectPath {
  tensor::Scalar condition;  ///< A load of one bool for each tile.
  tensor::Value sums = 0;    ///< A packed contraction of the transform's shape.
};
std::optional<DirectPath> direct_path_of(const tensor::Op& op);

/// A compute that gives each position along one short axis a formula of its own.
bool is_transform(const tensor::Op& op);
/// The one that reads the products.
bool is_first_output_transform(const tensor::Op& op);
bool reads_transform(const tensor::Function& function, const tensor::Op& op);

}  // namespace anyshape::graph
