#pragma once

// The products of `precision="fast"` on a CPU whose 16-bit integers are quicker than its floats.

#include "graph/analysis/contraction.h"

namespace anyshape::graph {

/// Whether the operands of the float32 product `op`, whose second factor is constant, can be packed
/// as words of 16-bit values.
bool can_round(const tensor::Function& function, const tensor::Op& op,
               const Contraction& contraction);
/// Whether its sums are also long and many enough to pay for a pass that rounds its rows.
bool rounding_pays(const tensor::Function& function, const tensor::Op& op,
                   const Contraction& contraction);
/// The same for int16, for which `target` also needs a tile operation.
bool int16_pays(const tensor::Function& function, const tensor::Op& op,
                const Contraction& contraction, const target::Target& target);

/// Adds such a product, computed from operands that are rounded to int16, and gives its element.
/// Each column of weights has a scale, and so has each row of activations, which in a convolution
/// is all that one window covers.
///
/// A factor is first moved from the weights of each K index to its activations, so that all those
/// weights have one norm. An activation's size is then that of its share in the results. So a row
/// of results, each in units of its column's weights, is off by about 1e-5 √K of its own norm.
tensor::Scalar add_int16_sums(tensor::Function& function, const tensor::Op& op,
                              const Contraction& contraction, const target::Target& target);

}  // namespace anyshape::graph
