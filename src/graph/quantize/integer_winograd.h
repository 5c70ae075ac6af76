#pragma once

#include "graph/quantize/integer_product.h"

namespace anyshape::graph {

/// Adds the i32 sums of a 3×3 convolution with constant weights by Winograd's algorithm on int16
/// (see graph/select/winograd.h), and gives their element. They are exact. The rows' integers lie
/// in `rows`. Null if the target has a faster way, or a transform could overflow.
tensor::Scalar add_integer_winograd(IntegerProduct& product, sym::Range rows,
                                    const target::Target& target);

}  // namespace anyshape::graph
