#pragma once

#include <cstddef>

namespace anyshape {

inline constexpr size_t cache_line_bytes = 64;

template <typename Integer>
constexpr Integer align_up(Integer value, size_t alignment) {
  const auto step = static_cast<Integer>(alignment);
  return (value + step - 1) / step * step;
}

}  // namespace anyshape
