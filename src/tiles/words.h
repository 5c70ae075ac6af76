#pragma once

// Small integers side by side in an i32, as tile operations on words take them.

#include <cstdint>
#include <vector>

#include "tensor/scalar.h"

namespace anyshape::tiles {

/// An i32 constant.
tensor::Scalar word_constant(int64_t value);
/// The low `bits` bits of each of `parts`, which are i32s, in one word. The first is lowest.
tensor::Scalar word_of(const std::vector<tensor::Scalar>& parts, int bits);

}  // namespace anyshape::tiles
