#pragma once

// A 3×3 convolution of stride 1, and the square tiles of outputs that Winograd's algorithm takes.

#include <optional>

#include "graph/analysis/contraction.h"

namespace anyshape::graph {

/// Reduction axes 0 and 1 slide along output axes `y` and `x`; reduction axis 2 is the channels.
struct Convolution {
  Contraction contraction;
  int y = -1;
  int x = -1;
};
/// Nothing unless `op` is such a convolution, without groups and with zeros for its padding.
std::optional<Convolution> match_convolution(const tensor::Op& op);

/// The tiles of `side` × `side` outputs, numbered through all row axes. Each reads two more pixels
/// each way. `op` and `convolution` must outlive this.
struct ConvolutionTiles {
  ConvolutionTiles(const tensor::Op& op, const Convolution& convolution, int side);

  const tensor::Op& op;
  const Convolution& convolution;
  int side;
  tensor::Shape grid;  ///< How many tiles there are along each row axis.

  bool is_tiled(int axis) const { return axis == convolution.y || axis == convolution.x; }
  /// Where a tile's `row` and `column` lie in the padded input, along each row axis.
  tensor::Shape pixel_of(const sym::Expr& tile, const sym::Expr& row,
                         const sym::Expr& column) const;
  /// An element of the padded input; 0 where the last tiles overhang that.
  tensor::Scalar input_element(const tensor::Shape& pixel, const sym::Expr& channel) const;
  /// The same at [tile, row, column, channel].
  tensor::Scalar tile_element(const tensor::Shape& at) const;
};

}  // namespace anyshape::graph
