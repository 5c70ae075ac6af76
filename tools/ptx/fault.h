#pragma once

#include <cstdint>
#include <string>

namespace anyshape::ptx {

/// A thread of the running block, by its linear index, at a line of the PTX.
struct Site {
  uint32_t thread = 0;
  uint32_t line = 0;
};

/// Thrown where a kernel does wrong. `launch` adds the kernel, the block and the line's text.
struct Fault {
  Site site;
  std::string what;
};

}  // namespace anyshape::ptx
