#pragma once

#include <optional>

#include "base/memory_space.h"

namespace anyshape::bufferize {

struct Options {
  /// Without one, a buffer whose space is neither given nor inherited is an error.
  std::optional<MemorySpace> default_space = MemorySpace::host;
  /// Copies before every write, as a baseline in which no conflict can be overlooked.
  bool copy_before_write = false;
};

}  // namespace anyshape::bufferize
