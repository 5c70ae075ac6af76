#pragma once

// What the files of the runtime's C API share: the structures behind the handles, and the way
// from exceptions to codes.

#include "anyshape/anyshape.h"
#include "base/error.h"
#include "base/os/stack.h"
#include "runtime/load/open.h"
#include "runtime/tensor.h"

struct anyshape_options {
  anyshape::runtime::Options options;
};

struct anyshape_tensor {
  anyshape::runtime::Tensor tensor;
  std::string device_name = tensor.device->name();
};

namespace anyshape::runtime {

/// Null for NULL. Refuses the compiler of another release.
const Builder* builder_of(const anyshape_builder* handle);

inline Options or_default(const anyshape_options* options) {
  return options == nullptr ? Options() : options->options;
}

/// In a handler: keeps the exception's message for anyshape_last_error, and gives its code.
anyshape_code report_failure() noexcept;

template <typename Body>
anyshape_code guarded(const Body& body) noexcept {
  try {
    os::with_ample_stack(std::cref(body));
    return ANYSHAPE_OK;
  } catch (...) {
    return report_failure();
  }
}

template <typename Pointee>
Pointee* required(Pointee* pointer, const char* name) {
  if (pointer == nullptr) fail(ErrorCode::invalid_input, "the argument '{}' is NULL", name);
  return pointer;
}

/// `values` may be NULL only if there are none.
inline std::vector<int64_t> list_of(const int64_t* values, size_t count, const char* name) {
  if (count > 0) required(values, name);
  return {values, values + count};
}

}  // namespace anyshape::runtime
