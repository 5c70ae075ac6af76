#pragma once

#include <optional>

#include "target/target.h"
#include "tensor/function.h"

namespace anyshape::graph {

/// If both factors of the contraction `op` are small integers, and the target has integer dot
/// products, adds it on those and gives its result. The rows are packed into words, and the columns
/// into panels, for the first of these that fits:
///
///   rows of 8 bits, columns of 4     `dot4` on each block, scaled in f32
///   (graph/quantize/nibble_dots.h) rows of 8 bits, columns of 8     `dot4` or saturating dots into
///   one sum (graph/quantize/byte_dots.h) rows of 16 bits, columns of 8    `dot2` into one i32 sum,
///   crossed if the matrix is large
///
/// An i32 contraction keeps every bit. In an f32 one the integers may have scales, which move out
/// of the sum, so that is for fast maths only.
std::optional<tensor::Value> add_dot_products(tensor::Function& function, const tensor::Op& op,
                                              const target::Target& target);

}  // namespace anyshape::graph
