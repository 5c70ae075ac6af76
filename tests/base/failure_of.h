#pragma once

#include <functional>
#include <string>

#include "base/failure.h"

namespace anyshape {

/// As "invalid_input: input 'x' is missing", or "no failure".
inline std::string failure_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return std::string(code_name(error.code())) + ": " + error.what();
  }
  return "no failure";
}

}  // namespace anyshape
