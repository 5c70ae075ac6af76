#pragma once

#include <string>
#include <utility>

#include "base/error.h"

namespace anyshape::schedule {

/// From a family it is a fault of Anyshape's own. Whoever runs a user's schedule catches it.
class Illegal : public Error {
 public:
  Illegal(std::string subject, std::string reason)
      : Error(ErrorCode::internal, "internal error: illegal schedule: " + reason),
        subject(std::move(subject)),
        reason(std::move(reason)) {}

  std::string subject;  ///< The name of the loop or stage whose treatment is at fault.
  std::string reason;
};

/// The reason starts with the subject, which is the first argument of `format`.
template <typename... Arguments>
[[noreturn]] void illegal(fmt::format_string<const std::string&, Arguments...> format,
                          const std::string& subject, Arguments&&... arguments) {
  throw Illegal(subject, fmt::format(format, subject, std::forward<Arguments>(arguments)...));
}

}  // namespace anyshape::schedule
