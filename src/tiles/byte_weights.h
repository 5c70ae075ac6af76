#pragma once

// Constant 8-bit weights, read while compiling.

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "tensor/function.h"

namespace anyshape::tiles {

struct ByteWeights {
  const std::byte* first = nullptr;
  std::vector<int64_t> strides;
  std::array<int, 256> of_byte{};

  int at(std::span<const int64_t> indices) const {
    int64_t position = 0;
    for (size_t axis = 0; axis < indices.size(); ++axis) position += indices[axis] * strides[axis];
    return of_byte[std::to_integer<size_t>(first[position])];
  }
};

/// The values of the integer `weight`, which is written in the symbols `axes`. Nothing unless it is
/// a function of one constant byte. They last as long as that constant does.
std::optional<ByteWeights> find_byte_weights(const tensor::Function& function,
                                             const tensor::Scalar& weight,
                                             std::span<const sym::Expr> axes);

}  // namespace anyshape::tiles
