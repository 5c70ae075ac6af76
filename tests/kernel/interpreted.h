#pragma once

#include <numeric>
#include <string>
#include <vector>

#include "interpreter/interpret.h"
#include "support/errors.h"

namespace anyshape::kernel {

/// A dispatch of a kernel with two arguments of 256 elements: `in`, which counts from 0, and `out`,
/// which is unwritten.
template <typename T = float>
class Interpreted {
 public:
  static constexpr int64_t elements = 256;

  explicit Interpreted(Kernel kernel) : kernel_(std::move(kernel)) {
    std::iota(in.begin(), in.end(), T{0});
    constexpr int64_t bytes = elements * sizeof(T);
    in_block_ = {std::as_writable_bytes(std::span(in)), std::vector<bool>(bytes, true)};
    out_block_ = {std::as_writable_bytes(std::span(out)), std::vector<bool>(bytes, false)};
    dispatch.addresses = {{&in_block_, 0, 0, bytes, false}, {&out_block_, 0, 0, bytes, true}};
  }
  Interpreted(const Interpreted&) = delete;
  Interpreted& operator=(const Interpreted&) = delete;

  /// The fault, after the kernel's name; or "no error".
  std::string run() {
    const std::string message =
        testing::error_of(ErrorCode::internal, [&] { outcome = interpret(kernel_, dispatch); });
    const size_t name = message.find("kernel '" + kernel_.name + "'");
    return name == std::string::npos ? message : message.substr(message.find(' ', name + 8) + 1);
  }

  Traffic traffic() { return measure(kernel_, dispatch, 0); }

  std::vector<T> first(int count) const { return {out.begin(), out.begin() + count}; }

  std::vector<T> in = std::vector<T>(elements);
  std::vector<T> out = std::vector<T>(elements);
  Dispatch dispatch{.workgroup_bytes = 16384};
  Outcome outcome;

 private:
  Kernel kernel_;
  DeviceBlock in_block_;
  DeviceBlock out_block_;
};

}  // namespace anyshape::kernel
