#pragma once

#include <optional>

#include "target/target.h"
#include "tensor/function.h"

namespace anyshape::graph {

/// If both factors of the contraction `op` are small integers, and the target has a tile operation
/// for them, adds `op` as a sum of `tile` nodes and gives its result. The rows are packed into
/// words, and the columns into panels, for the first of these that fits:
///
/// - rows of 8 bits, columns of 4: a sum for each block, scaled in f32 (nibble_dots.h);
/// - a 3×3 convolution that `has_weights`, which are constant: Winograd's (integer_winograd.h);
/// - rows of 8 bits, columns of 8: one i32 sum, four K indices to a word (byte_dots.h);
/// - rows of 16 bits, columns of 8: one i32 sum, two K indices to a word.
///
/// An i32 contraction keeps every bit. In an f32 one the integers may have scales, which move out
/// of the sum, so that is for fast maths only.
std::optional<tensor::Value> add_dot_products(tensor::Function& function, const tensor::Op& op,
                                              const target::Target& target, bool has_weights);

}  // namespace anyshape::graph
