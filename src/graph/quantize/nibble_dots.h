#pragma once

#include "graph/quantize/integer_product.h"

namespace anyshape::graph {

/// Adds an f32 product of signed bytes with weights of up to 4 bits: an i32 sum of dot products for
/// each block along K, which is then scaled. Adds nothing unless the scales and zero points stay
/// the same for 8 K indices or more, and the target has a tile operation for them.
std::optional<tensor::Value> add_nibble_dots(IntegerProduct& product, const target::Target& target);

}  // namespace anyshape::graph
