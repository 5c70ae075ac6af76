#include "runtime/devices/device.h"

#include <algorithm>

#include "base/error.h"

namespace anyshape::runtime {

DeviceMemory Device::borrow(DeviceMemory memory) {
  if (is_host()) return memory;
  fail(ErrorCode::unsupported, "'{}' cannot use another library's memory", name());
}

void reserve(Device& device, DeviceMemory& memory, size_t bytes) {
  if (memory.owner != nullptr && bytes <= memory.size) return;
  memory = {};
  // Host memory gets generous spare capacity, since untouched pages cost nothing. It is capped,
  // since they do count against a limit on address space.
  constexpr size_t most_free_room = size_t{256} << 20U;
  const size_t free_room = device.is_host() ? std::min(3 * bytes, most_free_room) : 0;
  try {
    memory = device.allocate(bytes + std::max(bytes / 4, free_room));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::out_of_memory) throw;
    memory = device.allocate(bytes);
  }
}

}  // namespace anyshape::runtime
