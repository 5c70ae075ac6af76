#pragma once

#include "ptx/counts.h"
#include "ptx/module.h"

namespace anyshape::ptx {

struct Launch {
  std::array<uint32_t, 3> blocks{1, 1, 1};
  std::array<uint32_t, 3> threads{1, 1, 1};
  uint32_t dynamic_shared_bytes = 0;
  std::span<const std::byte> parameters;
};

/// Runs a kernel of `module` on the calling thread, one block after another. A launch that does not
/// suit the kernel is an `invalid_input` error. The first of these faults ends the launch with a
/// `device_lost` error that names the kernel, the line, and the thread and block by linear index:
///
/// - an access that is misaligned, or outside every allocation, or outside the block's shared or
///   the thread's local memory;
/// - a data race on shared or global memory, as races.h defines it;
/// - an access to the destination of a `cp.async` before the wait for it;
/// - a barrier that some threads of the block do not reach, even by exiting, which PTX would allow;
/// - a warp-wide instruction at which some of its lanes never arrive;
/// - a `trap`.
///
/// Registers and shared and local memory start as junk, and a shuffle from an absent lane gives
/// junk. None of that is a fault, because tiles compute on values that they then discard.
///
/// A warp runs until it waits at a barrier, so a thread that spins on another's store never ends.
Counts launch(Module& module, const Kernel& kernel, const Launch& launch, Allocations& allocations);

}  // namespace anyshape::ptx
