#pragma once

#include <cstdint>

#include "base/error.h"

namespace anyshape::runtime {

/// The `invalid_input` error of a run that needs the other side of a guess. See
/// `module::guess_suffix`.
struct WrongGuess : Error {
  WrongGuess(const Error& error, int64_t choice, int64_t compiled_side)
      : Error(error), choice(choice), compiled_side(compiled_side) {}

  int64_t choice;
  int64_t compiled_side;
  bool may_have_written = false;  ///< Whether the run had got as far as its kernels.
};

}  // namespace anyshape::runtime
