#pragma once

// The run-time guard of Winograd's algorithm. Its rounding error follows the largest pixel of a
// tile, so a tile whose pixels are of very unlike magnitudes has to take direct sums.

#include <vector>

#include "graph/select/convolution_tiles.h"

namespace anyshape::graph {

/// Adds each pixel's energy: the sum of the squares of its channels, weighed by `channel_shares`
/// (see graph/select/filters.h). It is not finite if a channel is not, or is large enough for a
/// transform to overflow.
tensor::Value add_pixel_energies(tensor::Function& function, const ConvolutionTiles& tiles,
                                 const std::vector<float>& channel_shares);

/// Adds a bool for each tile: whether it needs direct sums, as its mean energy is not finite or far
/// above that of its weakest pixel. Only the centre of a window counts as the weakest, which leaves
/// out a border of zeros, and still bounds the error of every output.
tensor::Value add_uneven_flags(tensor::Function& function, const ConvolutionTiles& tiles,
                               tensor::Value energies);

}  // namespace anyshape::graph
