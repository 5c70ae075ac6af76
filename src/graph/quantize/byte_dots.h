#pragma once

#include "graph/quantize/integer_product.h"

namespace anyshape::graph {

/// Adds the i32 sum of the rows' products with `weights`, whose codes are signed bytes, by dots of
/// four steps. Gives its element, without scales. Null unless the rows are bytes and the target has
/// a tile operation for them. If that saturates, the weights must also be known to have little
/// excess (see graph/quantize/excess.h).
tensor::Scalar add_byte_dots(IntegerProduct& product, const Coded& weights,
                             const target::Target& target, int64_t width);

}  // namespace anyshape::graph
