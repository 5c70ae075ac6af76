#pragma once

#include <string>

#include "base/error.h"

namespace anyshape::testing {

/// The message of the error that `action` throws, provided that it has `code`.
template <typename Action>
std::string error_of(ErrorCode code, const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.code() == code ? error.what() : "an error with another code";
  }
  return "no error";
}

}  // namespace anyshape::testing
