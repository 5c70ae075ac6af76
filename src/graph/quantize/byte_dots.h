#pragma once

#include "graph/quantize/integer_product.h"

namespace anyshape::graph {

/// Adds the i32 sum of the rows' products with `weights`, whose values are signed bytes, by dot
/// products of four bytes. Gives its element, with both zero points taken off and without scales.
/// Null unless K and N are constant, the rows are bytes, any padding has a constant zero point, and
/// the target has a tile operation that is exact for these weights.
tensor::Scalar add_byte_dots(IntegerProduct& product, const Quantized& weights,
                             const target::Target& target, int64_t width);

}  // namespace anyshape::graph
