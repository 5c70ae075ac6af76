#pragma once

#include <optional>

#include "module/target.h"
#include "tensor/function.h"

namespace anyshape::graph {

/// If both factors of the contraction `op` are small integers, and the target has integer dot
/// products, adds it on those and gives its result. The rows are packed into words, and the columns
/// into panels:
///
///   by `dot2`   rows of up to 16 bits, columns of 8: one i32 sum, crossed if the matrix is large
///   by `dot4`   rows of 8 bits, columns of 4: an i32 sum for each block, scaled and summed in f32
///
/// An i32 contraction keeps every bit. In an f32 one the integers may have scales, which move out
/// of the sum, so that is for fast maths only.
std::optional<tensor::Value> add_dot_products(tensor::Function& function, const tensor::Op& op,
                                              const module::Target& target);

}  // namespace anyshape::graph
