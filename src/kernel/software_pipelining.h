#pragma once

#include <map>
#include <set>
#include <string>

#include "kernel/kernel.h"

namespace anyshape::kernel {

/// Double-buffers the serial loops whose variables are named in `loops`. Their iterations begin by
/// copying tiles from device memory into workgroup memory; those loads are issued one iteration
/// early, into registers, so that the arithmetic of the iteration before hides their latency. Gives
/// the reason for each loop that had to stay as it is. Comes before `place_barriers`.
std::map<std::string, std::string> pipeline_loops(Kernel& kernel,
                                                  const std::set<std::string>& loops);

}  // namespace anyshape::kernel
