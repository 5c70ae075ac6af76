#pragma once

#include <cstring>
#include <vector>

#include "support/on_vulkan.h"
#include "tensor/scalar.h"

namespace anyshape::testing {

/// A kernel that computes expressions of columns, all of one length, element by element.
class Elementwise {
 public:
  explicit Elementwise(int64_t length) : length_(length) {}

  /// The element of a new column, whose values are zero-extended bits.
  tensor::Scalar input(DType type, const std::vector<uint64_t>& column) {
    const size_t size = size_of(type);
    std::vector<std::byte> bytes(length_ * size);
    for (size_t i = 0; i < column.size(); ++i) std::memcpy(&bytes[i * size], &column[i], size);
    const auto buffer = static_cast<int>(call_.arguments.size());
    call_.kernel.buffers.push_back({"b" + std::to_string(buffer), type, MemorySpace::device});
    call_.arguments.push_back({type, {length_}, Bytes::own(std::move(bytes))});
    return tensor::guarded_load(buffer, {position()}, {length_ - 1 - position()},
                                tensor::constant_bits(type, 0));
  }

  /// A column for each of `results`.
  std::vector<std::vector<uint64_t>> run(const std::vector<tensor::Scalar>& results) {
    const size_t first = call_.arguments.size();
    kernel::Block stores;
    for (const tensor::Scalar& result : results) {
      input(result->type, {});
      stores.push_back(
          kernel::store(static_cast<int>(call_.arguments.size()) - 1, position(), result));
    }
    const kernel::Statement inside = kernel::branch(length_ - 1 - position(), std::move(stores));
    call_.kernel.body = {
        kernel::loop(kernel::LoopKind::task, block_, sym::ceil_div(length_, threads),
                     {kernel::loop(kernel::LoopKind::thread, thread_, threads, {inside})})};
    const std::vector<Array> arrays = run_on_vulkan(call_);
    std::vector<std::vector<uint64_t>> columns(results.size(), std::vector<uint64_t>(length_));
    for (size_t column = 0; column < columns.size(); ++column) {
      const size_t size = size_of(results[column]->type);
      for (int64_t i = 0; i < length_; ++i) {
        std::memcpy(&columns[column][i], arrays[first + column].bytes.data + i * size, size);
      }
    }
    return columns;
  }

 private:
  static constexpr int threads = 64;
  sym::Expr position() const { return threads * block_ + thread_; }

  int64_t length_;
  sym::Expr block_ = sym::symbol("block");
  sym::Expr thread_ = sym::index("thread", threads);
  KernelCall call_{.kernel = {.name = "elementwise", .threads = threads}};
};

}  // namespace anyshape::testing
