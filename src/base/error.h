#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace anyshape {

/// The values are part of the C API and never change.
enum class ErrorCode {
  invalid_model = 1,
  invalid_input = 2,
  unsupported = 3,
  out_of_memory = 4,
  device_unavailable = 5,
  device_lost = 6,
  cancelled = 7,
  internal = 8,
};

class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  ErrorCode code() const { return code_; }

 private:
  ErrorCode code_;
};

template <typename... Arguments>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Arguments...> format,
                       Arguments&&... arguments) {
  throw Error(code, fmt::format(format, std::forward<Arguments>(arguments)...));
}

/// Reports a fault of Anyshape itself, which no model or input should be able to cause.
template <typename... Arguments>
[[noreturn]] void internal_error(fmt::format_string<Arguments...> format,
                                 Arguments&&... arguments) {
  throw Error(ErrorCode::internal,
              "internal error: " + fmt::format(format, std::forward<Arguments>(arguments)...));
}

}  // namespace anyshape
