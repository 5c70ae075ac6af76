#pragma once

#include <cstring>
#include <vector>

#include "base/bytes.h"

namespace anyshape::testing {

template <typename T>
Array array_of(DType type, std::vector<int64_t> shape, const std::vector<T>& elements) {
  return {type, std::move(shape), Bytes::copy(elements.data(), elements.size() * sizeof(T))};
}

inline Array floats(std::vector<int64_t> shape, const std::vector<float>& elements) {
  return array_of(DType::f32, std::move(shape), elements);
}

inline Array integers(std::vector<int64_t> shape, const std::vector<int64_t>& elements) {
  return array_of(DType::i64, std::move(shape), elements);
}

template <typename T = float>
std::vector<T> elements_of(const Array& array) {
  std::vector<T> elements(array.bytes.size / sizeof(T));
  if (!elements.empty()) std::memcpy(elements.data(), array.bytes.data, array.bytes.size);
  return elements;
}

}  // namespace anyshape::testing
