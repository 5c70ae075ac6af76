#pragma once

#include <vector>

#include "module/module.h"
#include "runtime/devices/device.h"

namespace anyshape::runtime {

/// Runs the prepare Plan unless it has been run, and lets go of the weights that only it reads.
/// `host` is the CPU, and `code` the program's.
void prepare(module::StoredProgram& stored, Device& host, Code& code);

/// What a Program's run reads, on its device.
struct Weights {
  std::vector<DeviceMemory> stored;  ///< Empty for those that only the prepare Plan reads.
  std::vector<DeviceMemory> prepared;
};

/// Runs the prepare Plan on `device` unless it has been run. On the host the result points into
/// `stored`, which is left prepared; any other device leaves `stored` as it is.
Weights load_weights(module::StoredProgram& stored, Device& device, Code& code);

/// Moves each of `blocks` that is no larger than `largest` into one block of this process's own,
/// aligned and on huge pages.
void gather(std::vector<Bytes>& blocks, size_t largest);

}  // namespace anyshape::runtime
