#pragma once

#include <map>
#include <string>

#include "kernel/kernel.h"

namespace anyshape::kernel {

/// Double-buffers the serial loops whose variables are named in `loops`. Their iterations begin by
/// copying tiles from device memory into workgroup memory; those loads are issued one iteration
/// early, into registers, so that the arithmetic of the iteration before hides their latency. A
/// loop whose number is not 0 takes a ring of that many buffers instead, if
/// kernel/copy_pipelining.h can give it one. Gives the reason for each loop that had to stay as it
/// is. Comes before `place_barriers`.
std::map<std::string, std::string> pipeline_loops(Kernel& kernel,
                                                  const std::map<std::string, int64_t>& loops);

}  // namespace anyshape::kernel
