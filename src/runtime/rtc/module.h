#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "runtime/rtc/kernel.h"

namespace anyshape::runtime::rtc {

/// The kernels of any code that module/kernel_code.h reads, on one device.
class Module {
 public:
  /// `code` must own its bytes.
  Module(const Bytes& code, const Options& options);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  const std::vector<std::unique_ptr<Kernel>>& kernels() const { return kernels_; }
  /// Throws an `invalid_input` error that lists the kernels if there is none of that name.
  const Kernel& kernel(std::string_view name) const;

 private:
  std::vector<std::unique_ptr<Kernel>> kernels_;
};

}  // namespace anyshape::runtime::rtc
