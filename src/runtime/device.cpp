#include "runtime/device.h"

#include "base/error.h"

namespace anyshape::runtime {

void reserve(Device& device, DeviceMemory& memory, size_t bytes) {
  if (memory.owner != nullptr && bytes <= memory.size) return;
  memory = {};
  // The host's untouched pages cost nothing, so there the room is free unless it is refused.
  try {
    memory = device.allocate(device.is_host() ? 4 * bytes : bytes + bytes / 4);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::out_of_memory) throw;
    memory = device.allocate(bytes);
  }
}

}  // namespace anyshape::runtime
