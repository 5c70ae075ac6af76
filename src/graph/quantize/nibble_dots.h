#pragma once

#include "graph/quantize/integer_product.h"

namespace anyshape::graph {

/// Adds an f32 product of signed bytes with weights of up to 4 bits: an i32 sum of `dot4`s for each
/// block of steps, which is then scaled. Adds nothing unless the scales and zero points stay the
/// same for 8 steps or more.
std::optional<tensor::Value> add_nibble_dots(IntegerProduct& product, int64_t width);

}  // namespace anyshape::graph
