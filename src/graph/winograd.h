#pragma once

#include <optional>

#include "module/target.h"
#include "tensor/function.h"

namespace anyshape::graph {

/// If `op` is a dense 3×3 convolution with constant weights that Winograd's algorithm does faster,
/// adds that and gives its result. The computes, each reading the one before:
///
///   two transforms    [tile, a, b, input channel]   each tile of the input, with its border
///   a contraction     [tile, a, b, output channel]  with the transformed weights
///   two transforms    [tile, y, x, output channel]
///   an index map      `op`'s shape                  puts the tiles side by side
std::optional<tensor::Value> add_winograd(tensor::Function& function, const tensor::Op& op,
                                          const module::Target& target);

/// A compute that gives each position along one short axis a formula of its own.
bool is_transform(const tensor::Op& op);
bool reads_transform(const tensor::Function& function, const tensor::Op& op);

}  // namespace anyshape::graph
