#include "runtime/devices/cuda_hip/context.h"

#include <algorithm>

#include "base/align.h"

namespace anyshape::runtime::cuda_hip {

Context::Context(const Driver& driver, Gpu gpu)
    : driver(driver), gpu(std::move(gpu)), handle_(driver.retain(this->gpu.device)) {}

std::shared_ptr<void> Context::own(Handle handle, const Entry<Result(Handle)>& destroy) {
  return {handle, [self = shared_from_this(), destroy](Handle owned) {
            self->call_quietly(destroy, owned);
          }};
}

std::shared_ptr<void> Context::make_event(unsigned flags) {
  Handle event = nullptr;
  driver.call(driver.api.create_event, &event, flags);
  return own(event, driver.api.destroy_event);
}

DeviceMemory Context::allocate(size_t bytes) {
  Address address = 0;
  // CUDA refuses an allocation of 0 bytes, and HIP gives no address for one.
  with_current(
      [&] { driver.call(driver.api.allocate, &address, std::max(bytes, cache_line_bytes)); });
  const auto free = [self = shared_from_this()](const void* pointer) {
    self->call_quietly(self->driver.api.free, host_address(pointer));
  };
  return {std::shared_ptr<const void>(host_pointer(address), free), address, bytes};
}

void Context::require_usable() const {
  driver.refuse_if_inherited();
  if (!is_lost_) return;
  fail(ErrorCode::device_lost, "device '{}' was lost in earlier work; start the process again",
       gpu.name);
}

}  // namespace anyshape::runtime::cuda_hip
