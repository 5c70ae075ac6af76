#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "base/dtype.h"

namespace anyshape {

/// Read-only bytes that keep their owner alive: a mapped file, or a block on the heap. They may
/// lie at any address.
struct Bytes {
  std::shared_ptr<const void> owner;
  const std::byte* data = nullptr;
  size_t size = 0;

  static Bytes own(std::vector<std::byte> contents) {
    auto owner = std::make_shared<const std::vector<std::byte>>(std::move(contents));
    return {owner, owner->data(), owner->size()};
  }
  static Bytes copy(const void* data, size_t size) {
    const auto* first = static_cast<const std::byte*>(data);
    return own({first, first + size});
  }
  Bytes slice(size_t offset, size_t length) const { return {owner, data + offset, length}; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data), size}; }
};

/// A row-major tensor in host memory.
struct Array {
  DType type = DType::f32;
  std::vector<int64_t> shape;
  Bytes bytes;
};

}  // namespace anyshape
