#pragma once

// The products of `precision="fast"` on a CPU with a dot product of bfloat16 pairs.

#include <optional>

#include "graph/analysis/contraction.h"

namespace anyshape::graph {

/// Whether `op` is a convolution with a window over an image, which gains by bfloat16 on `target`.
/// That is coarser than int16, but has no scale for each window, so a pixel is stored only once,
/// and by the layer before. Pointwise convolutions would gain too, but their errors add up to
/// change classes.
bool suits_bfloat16(const tensor::Op& op, const Contraction& contraction,
                    const target::Target& target);

/// Adds the float32 product `op`, whose second factor is constant, computed from operands that are
/// rounded to bfloat16. Adds nothing if it is too small to gain, or `target` has no tile operation
/// for it.
std::optional<tensor::Value> add_bfloat16_dots(tensor::Function& function, const tensor::Op& op,
                                               const Contraction& contraction,
                                               const target::Target& target);

}  // namespace anyshape::graph
