#pragma once

namespace anyshape {

enum class MemorySpace {
  host,
  device,
  workgroup,
  private_,  ///< One thread's: registers, its stack or its scratch block.
};

}  // namespace anyshape
