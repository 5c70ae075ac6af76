#pragma once

// pmaddubsw adds each two neighbouring products of an unsigned and a signed byte in 16 bits, and
// saturates. That cannot happen while the positive weights of the pair add up to at most 128, and
// so do the negative ones. Few pairs of real weights exceed that. Where one does, its second weight
// is cut down, and the excess is multiplied at an extra K index, for which the rows repeat a value.

#include "tiles/dot_product.h"

namespace anyshape::tiles::x86 {

/// `operation`, which saturates pairs, with such a packing. Null unless the weights are one
/// constant matrix of bytes, and the extra K indices are few enough to pay.
std::unique_ptr<DotProduct> without_saturation(const target::TileOperation& operation,
                                               const tensor::Function& function,
                                               const IntegerContraction& contraction);

}  // namespace anyshape::tiles::x86
